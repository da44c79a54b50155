// SPDX-License-Identifier: BSD-3-Clause
// Latency: a burst goes out, and one comes back before the next leaves.
// Each side posts its receives right after it sends, while it would only be waiting.
#include "accesses.hpp"
#include "calls.hpp"
#include "histogram.hpp"
#include "mode.hpp"
#include "traffic.hpp"

#include <rte_cycles.h>

namespace testpmd {
namespace {
namespace pingpong {

/// Times each trip from its departure to the next one's. So the clock is read while a message is
/// in flight, when this side would only spin, and the mean does not pay for it.
class RoundTripTimer {
public:
    explicit RoundTripTimer(Histogram *trips) : trips_(trips), start_(rte_rdtsc()) {}

    /// Returns true, so that it fits into a chain of posts and polls.
    bool depart()
    {
        if (trips_) {
            const std::uint64_t now = rte_rdtsc();
            if (latest_ != 0) [[likely]]
                trips_->record(now - latest_);
            else
                first_departure_ = now - start_;
            latest_ = now;
        }
        return true;
    }

    /// The last trip has no departure after it, and takes the first one's.
    void finish()
    {
        if (trips_)
            trips_->record(rte_rdtsc() - latest_ + first_departure_);
    }

private:
    Histogram *trips_;
    std::uint64_t start_;
    std::uint64_t first_departure_ = 0;
    std::uint64_t latest_ = 0;
};

bool lead(MessageLoop &traffic, std::uint64_t count, Histogram *trips)
{
    RoundTripTimer timer(trips);
    while (count > 0) {
        const std::size_t burst = traffic.take_burst(count);
        if (!traffic.send(burst) || !traffic.receive(burst) || !timer.depart() || !traffic.drain())
            return false;
    }
    timer.finish();
    return true;
}

bool follow(MessageLoop &traffic, std::uint64_t count)
{
    while (count > 0) {
        const std::size_t burst = traffic.take_burst(count);
        if (!traffic.receive(burst) || !traffic.drain() || !traffic.send(burst))
            return false;
    }
    return traffic.drain();
}

bool lead(RmaLoop &accesses, std::uint64_t count, Histogram *trips)
{
    if (!accesses.expect_signal())
        return false;
    RoundTripTimer timer(trips);
    while (count > 0) {
        const std::size_t burst = accesses.take_burst(count);
        if (!accesses.post(burst) || !timer.depart() || !accesses.drain() ||
            !(accesses.fetches() || accesses.await_writes(burst)))
            return false;
    }
    timer.finish();
    return accesses.signal() && accesses.await_signal();
}

bool follow(RmaLoop &accesses, std::uint64_t count)
{
    if (!accesses.expect_signal())
        return false;
    while (count > 0 && !accesses.fetches()) {
        const std::size_t burst = accesses.take_burst(count);
        if (!accesses.await_writes(burst) || !accesses.post(burst) || !accesses.drain())
            return false;
    }
    return accesses.await_signal() && accesses.signal();
}

bool lead(CallLoop &calls, std::uint64_t count, Histogram *trips)
{
    RoundTripTimer timer(trips);
    while (count > 0)
        if (!calls.post(calls.take_burst(count)) || !timer.depart() || !calls.drain())
            return false;
    timer.finish();
    return calls.end_round();
}

Work work(const Test &test, std::uint64_t count)
{
    const std::uint64_t round_trips = (count + test.burst - 1) / test.burst;
    const std::uint64_t ways = test.returns() ? 1 : 2;
    return {.messages = ways * count, .steps = ways * round_trips};
}

} // namespace pingpong
} // namespace

const Mode pingpong_mode = {
    .name = "pingpong",
    .echoes = true,
    .messages = {pingpong::lead, pingpong::follow},
    .accesses = {pingpong::lead, pingpong::follow},
    .calls = {pingpong::lead, CallLoop::serve},
    .work = pingpong::work,
    .step = [](const Test &test) -> std::string_view {
        return test.returns() ? "one whole operation" : "half a round trip";
    },
};

} // namespace testpmd
