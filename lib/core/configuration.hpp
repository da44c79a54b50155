// SPDX-License-Identifier: BSD-3-Clause
// From the --vdev=weft_* options to settings and devices.
#pragma once

#include "link/driver.hpp"

#include <span>
#include <string>
#include <vector>

namespace weft::core {

struct ConfiguredDevice {
    std::string driver;
    link::Thresholds thresholds;
    bool on_demand; ///< Opened only by workers that deal with other hosts.
    std::unique_ptr<link::Device> device;
    const ConfiguredDevice *bootstrap = nullptr;
    bool bootstrap_only = false; ///< The user named another that needs it, but not this one.
    std::string name = {};       ///< "weft_shm0"
    StatsRow keys = {};
    /// As in link::Setup. They follow this device in the configuration.
    std::vector<link::Device *> partners = {};
    bool is_partner = false;

    /// A worker opens only one of the devices that have the same base.
    const ConfiguredDevice *base() const { return bootstrap ? bootstrap : this; }
    /// No one asked for it, and its bootstrap link can do without it.
    bool is_optional() const { return bootstrap && on_demand; }
};

struct Configuration {
    Settings settings;
    std::vector<ConfiguredDevice> devices; ///< In the order in which they are tried for a peer.

    /// If the options name any link, only those are used. Otherwise each driver's default applies.
    static Result<Configuration> from(std::span<const std::string> options);
};

} // namespace weft::core
