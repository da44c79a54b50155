// SPDX-License-Identifier: BSD-3-Clause
// The Internet checksum (RFC 1071). DPDK's adds two bytes at a time, which would bound bulk data.
#pragma once

#include "runtime/segments.hpp"
#include "wire/bytes.hpp"

namespace weft::ethdev {

/// A ones' complement sum of words as they lie in memory, so its result needs no swapping.
class Checksum {
public:
    Checksum &add_word(std::uint64_t word)
    {
        sum_ += word;
        sum_ += sum_ < word ? 1 : 0;
        return *this;
    }
    /// The bytes begin at an even offset.
    [[gnu::always_inline]] Checksum &add(Bytes bytes)
    {
        const std::byte *at = bytes.data();
        std::size_t left = bytes.size();
        if (left >= 2 * block_size) {
            add_word(sum_of_blocks(at, left / block_size));
            at += left - left % block_size;
            left %= block_size;
        }
        for (; left >= 8; at += 8, left -= 8)
            add_word(wire::load_once<std::uint64_t>(at));
        std::uint64_t rest = (left & 4) != 0 ? wire::load_once<std::uint32_t>(at) : 0;
        rest += (left & 2) != 0 ? wire::load_once<std::uint16_t>(at + (left & 4)) : 0U;
        rest += (left & 1) != 0 ? std::to_integer<unsigned>(at[left - 1]) : 0;
        return add_word(rest);
    }
    /// For bytes that begin at any offset.
    Checksum &add(Bytes bytes, std::size_t offset)
    {
        const std::uint16_t part = Checksum().add(bytes).sum();
        return add_word(offset % 2 == 0 ? part : __builtin_bswap16(part));
    }

    std::uint16_t sum() const
    {
        const auto half = static_cast<std::uint32_t>((sum_ + std::rotr(sum_, 32)) >> 32);
        return static_cast<std::uint16_t>((half + std::rotr(half, 16)) >> 16);
    }
    /// What goes in a header. It is 0 over bytes whose checksum holds.
    std::uint16_t value() const { return static_cast<std::uint16_t>(~sum()); }

private:
    static constexpr std::size_t block_size = 64;

    static std::uint64_t sum_of_blocks(const std::byte *start, std::size_t blocks);

    std::uint64_t sum_ = 0;
};

} // namespace weft::ethdev
