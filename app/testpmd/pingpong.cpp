// SPDX-License-Identifier: BSD-3-Clause
// Latency: a burst goes out, and one comes back before the next leaves.
// Each side posts its receives right after it sends, while it would only be waiting.
#include "mode.hpp"
#include "traffic.hpp"

namespace testpmd {
namespace {

bool lead(Traffic &traffic, std::uint64_t count)
{
    while (count > 0) {
        const std::size_t burst = traffic.take_burst(count);
        if (!traffic.send(burst) || !traffic.receive(burst) || !traffic.settle())
            return false;
    }
    return true;
}

bool follow(Traffic &traffic, std::uint64_t count)
{
    while (count > 0) {
        const std::size_t burst = traffic.take_burst(count);
        if (!traffic.receive(burst) || !traffic.settle() || !traffic.send(burst))
            return false;
    }
    return traffic.settle();
}

Work work(std::uint64_t count, std::uint64_t burst)
{
    const std::uint64_t round_trips = (count + burst - 1) / burst;
    return {.messages = 2 * count, .steps = 2 * round_trips};
}

} // namespace

const Mode pingpong_mode = {
    .name = "pingpong",
    .step = "half a round trip",
    .echoes = true,
    .lead = lead,
    .follow = follow,
    .work = work,
};

} // namespace testpmd
