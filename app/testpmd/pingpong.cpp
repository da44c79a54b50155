// SPDX-License-Identifier: BSD-3-Clause
// Latency: a burst goes out, and one comes back before the next leaves.
// Each side posts its receives right after it sends, while it would only be waiting.
#include "accesses.hpp"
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

bool lead(Accesses &accesses, std::uint64_t count)
{
    if (!accesses.expect_signal())
        return false;
    while (count > 0) {
        const std::size_t burst = accesses.take_burst(count);
        if (!accesses.post(burst) || !accesses.settle() ||
            !(accesses.fetches() || accesses.await_writes(burst)))
            return false;
    }
    return accesses.signal() && accesses.await_signal();
}

bool follow(Accesses &accesses, std::uint64_t count)
{
    if (!accesses.expect_signal())
        return false;
    while (count > 0 && !accesses.fetches()) {
        const std::size_t burst = accesses.take_burst(count);
        if (!accesses.await_writes(burst) || !accesses.post(burst) || !accesses.settle())
            return false;
    }
    return accesses.await_signal() && accesses.signal();
}

Work work(const Test &test, std::uint64_t count)
{
    const std::uint64_t round_trips = (count + test.burst - 1) / test.burst;
    const std::uint64_t ways = test.fetches() ? 1 : 2;
    return {.messages = ways * count, .steps = ways * round_trips};
}

} // namespace

const Mode pingpong_mode = {
    .name = "pingpong",
    .echoes = true,
    .messages = {lead, follow},
    .accesses = {lead, follow},
    .work = work,
    .step = [](const Test &test) -> std::string_view {
        return test.fetches() ? "one whole operation" : "half a round trip";
    },
};

} // namespace testpmd
