// SPDX-License-Identifier: BSD-3-Clause
// A kernel UDP socket as a port of the network transport.
#pragma once

#include "link/driver.hpp"
#include "net/port.hpp"

namespace weft::udp {

/// What --vdev=weft_udp0,key=value sets.
struct Config {
    std::size_t buffer = std::size_t{4} << 20;  ///< Asked of the kernel, each way.
    bool offload = true;                        ///< UDP_SEGMENT and UDP_GRO.
    bool checksum = false;                      ///< A CRC-32C on top of UDP's own checksum.
    std::optional<std::string> interfaces = {}; ///< In place of Settings::interfaces.
};

Result<std::unique_ptr<net::Port>> open_port(const Config &config, const link::Setup &setup);

/// As link::Device::probe.
StatsTable probe_host(const Config &config, std::string_view driver);

} // namespace weft::udp
