// SPDX-License-Identifier: BSD-3-Clause
// The two things about routes that only rtnetlink(7) tells.
#pragma once

#include "runtime/address.hpp"
#include "runtime/descriptor.hpp"

namespace weft::sockets {

/// A socket that has something to read whenever an interface, an address or a route has changed.
/// It holds no descriptor if a sandbox denies it, and throws if descriptors are short.
Descriptor watch_routes();

/// The index of the interface that a packet between the two leaves by; 0 if there is none.
unsigned outgoing_interface(const Ip &local, const Ip &remote);

} // namespace weft::sockets
