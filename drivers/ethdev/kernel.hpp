// SPDX-License-Identifier: BSD-3-Clause
// The kernel's side of a port that has one, such as net_af_packet. Never on the data path.
#pragma once

#include "ethdev/subnet.hpp"
#include "runtime/descriptor.hpp"
#include "runtime/result.hpp"

namespace weft::ethdev {

struct KernelInterface {
    /// Empty if there is none of this index.
    static std::optional<KernelInterface> find(unsigned index);

    bool running;
    std::size_t mtu;
};

/// A kernel that has the same address sees our packets too, and would answer "port unreachable" or
/// give the port to another program. The descriptor is empty if it lacks the address.
Result<Descriptor> reserve_udp_port(Ipv4 ip, std::uint16_t port);

} // namespace weft::ethdev
