// SPDX-License-Identifier: BSD-3-Clause
// What only rtnetlink(7) tells about routes.
#pragma once

#include "runtime/address.hpp"
#include "runtime/descriptor.hpp"

namespace weft::sockets {

/// A socket that has something to read whenever an interface, address, route or rule has changed.
/// It holds no descriptor if a sandbox denies it, and throws if descriptors are short.
Descriptor watch_routes();

struct KernelRoute {
    unsigned interface = 0; ///< The index of the one that a packet leaves by; 0 if there is none.
    std::optional<Ip> gateway = {};
};

/// The way of a packet between the two, by that interface unless it is 0. None is sent.
KernelRoute look_up_route(const Ip &local, const Ip &remote, unsigned interface = 0);

/// What `ip rule add from PREFIX` makes.
struct SourceRule {
    Ip prefix;
    unsigned length; ///< From 1 to 128. That of IPv4 includes the 96 bits of its mapped form.

    bool selects(const Ip &ip) const
    {
        return (prefix.number() ^ ip.number()) >> (128 - length) == 0;
    }
};

/// Empty if a sandbox denies the question. It throws if descriptors are short.
std::vector<SourceRule> source_rules();

} // namespace weft::sockets
