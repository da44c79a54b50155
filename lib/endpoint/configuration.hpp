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
};

struct Configuration {
    Settings settings;
    std::vector<ConfiguredDevice> devices; ///< In the order in which they are tried for a peer.

    /// Naming links means those alone; naming none means each driver's default.
    static Result<Configuration> from(std::span<const std::string> options);
};

} // namespace weft::core
