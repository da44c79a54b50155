// SPDX-License-Identifier: BSD-3-Clause
// The 64 bytes of a weft_address:
//   0 version = 1 (2)   2 port (2)   4 context (2)   6 flags: 1 behind a NAT (2)   8 host (16)
//   24 IP (16)   40 worker id, or 0 (8)   the rest is zero
#pragma once

#include "runtime/address.hpp"

#include <weft/result.hpp>

namespace weft::wire {

weft_address encode(const Address &address);
Result<Address> decode(const weft_address &encoded);

} // namespace weft::wire
