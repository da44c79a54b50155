// SPDX-License-Identifier: BSD-3-Clause
// How often each value occurred, to within 1%, in a fixed amount of memory.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace testpmd {

class Histogram {
public:
    struct Bar {
        std::uint64_t below; ///< Its values are less than this, and in no earlier bar.
        std::uint64_t count;
    };

    void record(std::uint64_t value)
    {
        ++counts_[bucket_of(value)];
        most_ = std::max(most_, value);
    }

    void add(const Histogram &other);

    std::uint64_t count() const;
    /// The least value that `fraction` of all do not exceed.
    std::uint64_t quantile(double fraction) const;
    /// Two for each doubling, without the empty ones.
    std::vector<Bar> bars() const;

private:
    static constexpr unsigned precision = 6; ///< Bits kept after a value's first.
    static constexpr std::size_t per_doubling = 1U << precision;

    static std::size_t bucket_of(std::uint64_t value)
    {
        const auto dropped = static_cast<unsigned>(std::bit_width(value >> (precision + 1)));
        return dropped * per_doubling + (value >> dropped);
    }

    static std::uint64_t least_in(std::size_t bucket);

    std::vector<std::uint64_t> counts_ =
        std::vector<std::uint64_t>((65 - precision) * per_doubling);
    std::uint64_t most_ = 0;
};

} // namespace testpmd
