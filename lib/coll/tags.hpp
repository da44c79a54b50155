// SPDX-License-Identifier: BSD-3-Clause
// The tags and the immediate data of collectives' messages.
#pragma once

#include "coll/call.hpp"

namespace weft::coll {

enum class GroupId : std::uint64_t {};

/// Counts a group's operations, and wraps.
class Turn {
public:
    static constexpr unsigned bits = 18;

    explicit Turn(std::uint64_t number = 0) : number_(static_cast<std::uint32_t>(number & mask)) {}

    std::uint32_t number() const { return number_; }
    Turn next() const { return Turn(number_ + 1); }
    std::uint32_t since(Turn earlier) const { return (number_ - earlier.number_) & mask; }
    bool precedes(Turn other) const { return since(other) > mask / 2; }

private:
    static constexpr std::uint32_t mask = (1U << bits) - 1;
    // No member finishes a turn before all have begun it, so none is far ahead of another.
    static_assert(4 * WEFT_MAX_COLLECTIVES < mask / 2);

    std::uint32_t number_;
};

struct Tag {
    static_assert(WEFT_GROUP_ID_BITS + 1 + Turn::bits == 63, "the top bit is the layer's");

    static Tag decode(std::uint64_t word)
    {
        return {GroupId{word >> (Turn::bits + 1)}, (word >> Turn::bits & 1) != 0, Turn(word)};
    }
    std::uint64_t encode() const
    {
        return (static_cast<std::uint64_t>(group) << 1 | (is_notice ? 1 : 0)) << Turn::bits |
               turn.number();
    }

    GroupId group;
    /// The sender takes no part from this turn on. Its data is a Cause, and that of any other
    /// message the sender's Signature.
    bool is_notice;
    Turn turn;
};

struct Cause {
    Rank rank; ///< Of the member that was lost.
    std::int16_t status;
    std::uint16_t closed; ///< Not 0: it has closed the group.
};

/// In place of a Signature: the message is a Dispute.
inline constexpr std::uint64_t disputed = std::uint64_t{1} << 63;

struct Dispute {
    std::uint64_t ranks[2];
    Signature signatures[2];
};

} // namespace weft::coll
