// SPDX-License-Identifier: BSD-3-Clause
// The arithmetic of reductions.
#pragma once

#include <weft/weft.h>

#include <cstddef>

namespace weft::coll {

/// Element by element, over `length` bytes. `to` may be either of the others, and none need be
/// aligned. Equal operands in equal order give equal bits.
using Reduction = void (*)(std::byte *to, const std::byte *left, const std::byte *right,
                           std::size_t length);

/// Null if there is no such reduction.
Reduction find_reduction(weft_operator op, weft_type type);

} // namespace weft::coll
