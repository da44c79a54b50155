// SPDX-License-Identifier: BSD-3-Clause
// The kernel's side of a port that has one, such as mlx5 or net_af_packet. Never on the data path.
#pragma once

#include "ethdev/subnet.hpp"
#include "runtime/descriptor.hpp"
#include "runtime/interfaces.hpp"
#include "runtime/result.hpp"

namespace weft::ethdev {

Subnet subnet_of(const Interface &address);

struct KernelInterface {
    /// Empty if there is none of this index.
    static std::optional<KernelInterface> find(unsigned index);

    /// The interface for that VLAN on top of this one, if it has an address.
    std::optional<KernelInterface> for_vlan(std::uint16_t id) const;
    /// Its first IPv4 address, or else its first of IPv6 that is not link-local.
    std::optional<Subnet> subnet() const;
    /// The router that the kernel would use from there.
    std::optional<Ip> gateway_for(const Subnet &from) const;

    unsigned index;
    std::string name;
    bool running;
    std::size_t mtu;
};

/// A kernel that has the same address sees our packets too, and would answer "port unreachable" or
/// give the port to another program. The descriptor is empty if it lacks the address.
Result<Descriptor> reserve_udp_port(const Ip &ip, std::uint16_t port);

} // namespace weft::ethdev
