// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/checksum.hpp"

namespace weft::ethdev {
namespace {

template <typename Lanes>
[[gnu::always_inline]] inline std::uint64_t sum_in_lanes(const std::byte *at, const std::byte *end)
{
    constexpr std::size_t width = sizeof(Lanes);
    // The sum of whole lanes wraps, but with that of their upper halves it gives the lower.
    Lanes whole{};
    Lanes upper{};
    for (; at != end; at += 2 * width) {
        Lanes first;
        Lanes second;
        std::memcpy(&first, at, width);
        std::memcpy(&second, at + width, width);
        whole += first + second;
        upper += (first >> 32) + (second >> 32);
    }
    const Lanes halves = whole - (upper << 32) + upper;
    std::uint64_t sum = 0;
    for (std::size_t lane = 0; lane < width / sizeof sum; ++lane)
        sum += halves[lane];
    return sum;
}

#ifdef __x86_64__
[[gnu::target("avx2")]] std::uint64_t sum_with_avx2(const std::byte *start, const std::byte *end)
{
    using Lanes4 [[gnu::vector_size(32)]] = std::uint64_t;
    return sum_in_lanes<Lanes4>(start, end);
}
#endif

} // namespace

std::uint64_t Checksum::sum_of_blocks(const std::byte *start, std::size_t blocks)
{
    const std::byte *end = start + blocks * block_size;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return sum_with_avx2(start, end);
#endif
    using Lanes2 [[gnu::vector_size(16)]] = std::uint64_t;
    return sum_in_lanes<Lanes2>(start, end);
}

} // namespace weft::ethdev
