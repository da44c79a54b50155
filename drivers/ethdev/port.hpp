// SPDX-License-Identifier: BSD-3-Clause
// A queue pair of a DPDK port as a port of the reliable layer: a small IPv4 host.
#pragma once

#include "ethdev/config.hpp"
#include "link/driver.hpp"
#include "reliable/port.hpp"

namespace weft::ethdev {

/// Frames that the port dropped. Corrupt and oversized datagrams go to the reliable layer's counts.
struct Drops {
    std::uint64_t malformed = 0;
    std::uint64_t foreign = 0; ///< For another host, protocol or UDP port.
    std::uint64_t overrun = 0; ///< Handed to a worker faster than it polled.
};

class Port : public reliable::Port {
public:
    virtual const Drops &drops() const = 0;
};

Result<std::unique_ptr<Port>> open_port(const Config &config, const link::Setup &setup);

} // namespace weft::ethdev
