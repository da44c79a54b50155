// SPDX-License-Identifier: BSD-3-Clause
// The tags and the immediate data of collectives' messages.
#pragma once

#include "coll/call.hpp"

#include <span>

namespace weft::coll {

enum class GroupId : std::uint64_t {};

/// Counts a group's operations, and wraps.
class Sequence {
public:
    static constexpr unsigned bits = 17;

    constexpr explicit Sequence(std::uint64_t number = 0)
        : number_(static_cast<std::uint32_t>(number & mask))
    {
    }

    std::uint32_t number() const { return number_; }
    Sequence next() const { return Sequence(number_ + 1); }
    std::uint32_t since(Sequence earlier) const { return (number_ - earlier.number_) & mask; }
    bool precedes(Sequence other) const { return since(other) > mask / 2; }

private:
    static constexpr std::uint32_t mask = (1U << bits) - 1;
    // No member finishes an operation before all have begun it, so none gets far ahead.
    static_assert(4 * WEFT_MAX_COLLECTIVES < mask / 2);

    std::uint32_t number_;
};

/// The membership check counts as the start of this operation.
inline constexpr Sequence first_sequence;

struct Tag {
    enum class Kind : std::uint8_t {
        step,   ///< Of a plan. Its data is the sender's Signature.
        notice, ///< The sender takes no part from this operation on. Its data is a Cause.
        hello,  ///< The first message to a partner. Its data is from hello_of().
        probe,  ///< Its data names the endpoint that the sender means to reach.
    };
    static constexpr unsigned kind_bits = 2;
    static_assert(WEFT_GROUP_ID_BITS + kind_bits + Sequence::bits == 63,
                  "the top bit is the layer's");

    static Tag decode(std::uint64_t word)
    {
        return {GroupId{word >> (Sequence::bits + kind_bits)},
                static_cast<Kind>((word >> Sequence::bits) % (1U << kind_bits)), Sequence(word)};
    }
    std::uint64_t encode() const
    {
        return static_cast<std::uint64_t>(group) << (Sequence::bits + kind_bits) |
               static_cast<std::uint64_t>(kind) << Sequence::bits | sequence.number();
    }

    GroupId group;
    Kind kind;
    Sequence sequence;
};

/// Members add digests up, so each bit of a word must affect all bits of the digest.
inline std::uint64_t digest_of(std::span<const std::uint64_t> words)
{
    constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
    std::uint64_t digest = golden;
    for (const std::uint64_t word : words) {
        digest += word;
        for (int round = 0; round < 3; ++round)
            digest = (digest ^ digest >> 32) * golden;
    }
    return digest;
}

inline std::uint64_t hello_of(RankAndSize sender, Rank receiver)
{
    return digest_of({{sender.size, sender.rank, receiver}});
}

struct Cause {
    Rank rank; ///< Of the member that was lost. Unused with WEFT_ERR_MISMATCH: the lists differ.
    std::int16_t status;
    std::uint16_t closed; ///< Not 0: it has closed the group.
};

/// In place of a Signature: the message is a Mismatch.
inline constexpr std::uint64_t mismatched = std::uint64_t{1} << 63;

struct Mismatch {
    std::uint64_t ranks[2];
    Signature signatures[2];
};

} // namespace weft::coll
