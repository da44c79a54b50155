// SPDX-License-Identifier: BSD-3-Clause
// One member's arguments for an operation, checked; and the word by which members compare theirs.
#pragma once

#include "coll/reduction.hpp"
#include "runtime/result.hpp"

#include <weft/collective.h>

#include <span>

namespace weft::coll {

using Rank = std::uint32_t;

struct RankAndSize {
    Rank rank;
    Rank size;
};

/// All that members must agree on, in 63 bits.
enum class Signature : std::uint64_t {};

/// A default-constructed one stands for a post that was refused.
struct Call {
    static Result<Call> check(const weft_collective_op &op, RankAndSize place);

    std::size_t block() const { return count * element; }
    /// An uneven gather or scatter, on a member other than the root.
    bool concerns_only_root() const
    {
        return is_uneven && input_counts.empty() && result_counts.empty();
    }
    /// Of an uneven call: the elements that this member has for another, and expects of it.
    std::size_t count_to(Rank other) const { return count_with(other, input_counts, WEFT_GATHER); }
    std::size_t count_from(Rank other) const
    {
        return count_with(other, result_counts, WEFT_SCATTER);
    }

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
    bool is_uneven = false;
    /// The caller's arrays, for those buffers of an uneven call that hold all blocks. They are
    /// valid only until the post returns.
    std::span<const std::size_t> input_counts;
    std::span<const std::size_t> result_counts;

private:
    /// `rooted` is the kind in which a buffer of one block concerns only the root.
    std::size_t count_with(Rank other, std::span<const std::size_t> counts,
                           weft_collective_kind rooted) const
    {
        if (!counts.empty())
            return counts[other];
        const bool has_root = kind == WEFT_GATHER || kind == WEFT_SCATTER;
        return !has_root || (kind == rooted && other == root) ? count : 0;
    }
};

/// Such as "allreduce of 3 double by sum". It may be a peer's, and any bits.
std::string describe(Signature signature, Rank size);

const char *name_of(weft_collective_kind kind);

} // namespace weft::coll
