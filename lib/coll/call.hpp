// SPDX-License-Identifier: BSD-3-Clause
// One member's arguments for an operation, checked; and the word by which members compare theirs.
#pragma once

#include "coll/reduction.hpp"
#include "runtime/result.hpp"

#include <weft/collective.h>

namespace weft::coll {

using Rank = std::uint32_t;

struct RankAndSize {
    Rank rank;
    Rank size;
};

/// All that members must agree on, in 63 bits.
enum class Signature : std::uint64_t {};

/// As it is made, it stands for a post that was refused.
struct Call {
    static Result<Call> check(const weft_collective_op &op, RankAndSize place);

    std::size_t block() const { return count * element; }

    weft_collective_kind kind = WEFT_BARRIER;
    const std::byte *input = nullptr;
    std::byte *result = nullptr;
    std::size_t count = 0;
    std::size_t element = 0;
    std::size_t result_length = 0;
    Rank root = 0;
    Reduction reduction = nullptr;
    Signature signature{};
    bool partners_only = false; ///< A reduction that uses recursive doubling at any length.
};

/// Such as "allreduce of 3 double by sum". It may be a peer's, and any bits.
std::string describe(Signature signature, Rank size);

const char *name_of(weft_collective_kind kind);

} // namespace weft::coll
