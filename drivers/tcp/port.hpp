// SPDX-License-Identifier: BSD-3-Clause
// Kernel TCP sockets as a port of the network transport, for networks that pass no UDP.
#pragma once

#include "link/driver.hpp"
#include "net/port.hpp"

namespace weft::tcp {

/// What --vdev=weft_tcp0,key=value sets.
struct Config {
    std::optional<std::string> interfaces = {}; ///< In place of Settings::interfaces.
    bool is_named = false; ///< The user has asked for it, so it must be able to listen.
};

Result<std::unique_ptr<net::Port>> open_port(const Config &config, const link::Setup &setup);

} // namespace weft::tcp
