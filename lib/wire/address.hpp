// SPDX-License-Identifier: BSD-3-Clause
// The 64 bytes of a weft_address:
//   0 version = 2 (2)   2 port (2)   4 context (2)   6 flags: 1 behind a NAT (1)
//   7 how many other IPs: IPv4 in the low four bits, IPv6 in the high (1)   8 host (8)   16 IP (16)
//   32 worker id, or 0 (8)   40 the other IPs, as in PackedIps (24)
#pragma once

#include "runtime/address.hpp"

#include <weft/result.hpp>

namespace weft::wire {

weft_address encode(const Address &address);
Result<Address> decode(const weft_address &encoded);

} // namespace weft::wire
