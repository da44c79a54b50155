// SPDX-License-Identifier: BSD-3-Clause
#include "histogram.hpp"

#include <cmath>
#include <functional>
#include <numeric>

namespace testpmd {

std::uint64_t Histogram::least_in(std::size_t bucket)
{
    const std::size_t dropped = std::max<std::size_t>(bucket / per_doubling, 1) - 1;
    return (bucket - dropped * per_doubling) << dropped;
}

void Histogram::add(const Histogram &other)
{
    std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
    most_ = std::max(most_, other.most_);
}

std::uint64_t Histogram::count() const { return std::reduce(counts_.begin(), counts_.end()); }

std::uint64_t Histogram::quantile(double fraction) const
{
    const auto rank =
        static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(count())));
    std::uint64_t seen = 0;
    for (std::size_t bucket = 0; bucket < bucket_of(most_); ++bucket) {
        seen += counts_[bucket];
        if (seen >= rank)
            return std::midpoint(least_in(bucket), least_in(bucket + 1));
    }
    return most_;
}

std::vector<Histogram::Bar> Histogram::bars() const
{
    constexpr std::size_t width = per_doubling / 2;
    std::vector<Bar> bars;
    for (std::size_t first = 0; first < counts_.size(); first += width)
        if (const std::uint64_t count = std::reduce(&counts_[first], &counts_[first] + width))
            bars.push_back({least_in(first + width), count});
    return bars;
}

} // namespace testpmd
