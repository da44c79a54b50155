// SPDX-License-Identifier: BSD-3-Clause
// Addresses on an Ethernet, and the choice of a next hop.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace weft::ethdev {

using Ipv4 = std::uint32_t; ///< In host byte order.
using Mac = std::array<std::uint8_t, 6>;

inline constexpr Mac broadcast_mac = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

constexpr bool is_unicast(const Mac &mac) { return (mac[0] & 1) == 0 && mac != Mac{}; }

struct Subnet {
    Ipv4 own = 0;
    Ipv4 mask = 0;
    std::optional<Ipv4> gateway = {};

    bool contains(Ipv4 ip) const { return ((ip ^ own) & mask) == 0; }

    /// False for "this network", loopback, multicast and broadcast addresses.
    bool names_a_host(Ipv4 ip) const
    {
        const Ipv4 first_byte = ip >> 24;
        const Ipv4 host_part = ip & ~mask;
        // A /31 or a /32 has no addresses to spare (RFC 3021).
        const bool reserved = contains(ip) && ~mask > 1 && (host_part == 0 || host_part == ~mask);
        return first_byte != 0 && first_byte != 127 && first_byte < 224 && !reserved;
    }

    bool is_neighbour(Ipv4 ip) const { return contains(ip) && ip != own && names_a_host(ip); }
    std::optional<Ipv4> next_hop(Ipv4 ip) const { return contains(ip) ? ip : gateway; }
};

} // namespace weft::ethdev
