// SPDX-License-Identifier: BSD-3-Clause
// What the kernel knows of interfaces and routes. Nothing here sends a packet.
#pragma once

#include "runtime/address.hpp"

namespace weft::udp {

/// The IP and UDP headers of a datagram to or from this address.
inline std::size_t header_overhead(const Ip &ip) { return ip.is_v4() ? 28 : 48; }

/// The longest UDP payload that can leave from `local`, which may be "any", towards `remote`.
Result<std::size_t> route(const Ip &local, const Ip &remote);

/// The interface on whose subnet `remote` lies, if that is down or has no carrier.
std::optional<std::string> dead_interface(const Ip &remote);

/// The address at which other hosts most likely reach this one; loopback if it has no other.
Ip public_ip(bool ipv6_too);
/// All at which they may.
std::vector<Ip> public_ips(bool ipv6_too);

} // namespace weft::udp
