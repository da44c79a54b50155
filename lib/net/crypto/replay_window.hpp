// SPDX-License-Identifier: BSD-3-Clause
// Which packet numbers have come, in a ring of bits as in RFC 6479.
#pragma once

#include "runtime/segments.hpp"

#include <array>

namespace weft::net {

/// Numbers start at 1. One that is too old to tell counts as seen.
template <std::size_t Bits>
class ReplayWindow {
public:
    std::uint64_t largest() const { return largest_; }
    Bytes bitmap() const { return std::as_bytes(std::span(words_)); }

    /// Whether a window's bitmap, with that largest number, speaks of `number`.
    static bool covers(std::uint64_t largest, std::uint64_t number)
    {
        return largest / 64 - number / 64 < Bits / 64;
    }

    bool is_new(std::uint64_t number) const
    {
        return number > largest_ || (number != 0 && covers(largest_, number) &&
                                     (words_[number % Bits / 64] >> number % 64 & 1) == 0);
    }

    /// For a number that is new, from a packet that is authentic.
    void add(std::uint64_t number)
    {
        if (number > largest_) {
            const std::uint64_t steps = std::min(number / 64 - largest_ / 64, words_.size());
            for (std::uint64_t step = 1; step <= steps; ++step)
                words_[(largest_ / 64 + step) % words_.size()] = 0;
            largest_ = number;
        }
        words_[number % Bits / 64] |= std::uint64_t{1} << number % 64;
    }

private:
    std::uint64_t largest_ = 0;
    std::array<std::uint64_t, Bits / 64> words_{};
};

} // namespace weft::net
