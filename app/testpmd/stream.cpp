// SPDX-License-Identifier: BSD-3-Clause
// Rate and bandwidth: the connector sends as fast as it can into a sliding window of receives.
// The round ends with the listener's word that it has completed them all.
#include "accesses.hpp"
#include "calls.hpp"
#include "mode.hpp"
#include "traffic.hpp"

namespace testpmd {
namespace {
namespace stream {

bool lead(MessageLoop &traffic, std::uint64_t count, Histogram * /*trips*/)
{
    // Posted first, the receive for that word also tells of the listener's death.
    if (!traffic.receive(1))
        return false;
    while (count > 0)
        if (!(traffic.can_post() ? traffic.send(traffic.take_burst(count)) : traffic.poll()))
            return false;
    return traffic.drain();
}

bool follow(MessageLoop &traffic, std::uint64_t count)
{
    while (count > 0)
        if (!(traffic.can_receive() ? traffic.receive(traffic.take_burst(count)) : traffic.poll()))
            return false;
    return traffic.drain() && traffic.send(1) && traffic.drain();
}

/// Writes that the listener looks at go a lap of the slots at a time, each ended by its word.
std::uint64_t take_lap(const RmaLoop &accesses, std::uint64_t &count)
{
    const std::uint64_t taken =
        accesses.is_watched() ? std::min<std::uint64_t>(count, accesses.slots()) : count;
    count -= taken;
    return taken;
}

bool lead(RmaLoop &accesses, std::uint64_t count, Histogram * /*trips*/)
{
    while (count > 0) {
        if (!accesses.expect_signal())
            return false;
        for (std::uint64_t lap = take_lap(accesses, count); lap > 0;)
            if (!(accesses.can_post() ? accesses.post(accesses.take_burst(lap)) : accesses.poll()))
                return false;
        if (!accesses.signal() || !accesses.drain() || !accesses.await_signal())
            return false;
    }
    return true;
}

bool follow(RmaLoop &accesses, std::uint64_t count)
{
    while (const std::uint64_t lap = take_lap(accesses, count)) {
        if (!accesses.expect_signal() || !accesses.await_signal())
            return false;
        accesses.count_missing_writes(lap);
        if (!accesses.signal())
            return false;
    }
    return true;
}

bool lead(CallLoop &calls, std::uint64_t count, Histogram * /*trips*/)
{
    while (count > 0)
        if (!(calls.can_post() ? calls.post(calls.take_burst(count)) : calls.poll()))
            return false;
    return calls.drain() && calls.end_round();
}

} // namespace stream
} // namespace

const Mode stream_mode = {
    .name = "stream",
    .echoes = false,
    .messages = {stream::lead, stream::follow},
    .accesses = {stream::lead, stream::follow},
    .calls = {stream::lead, CallLoop::serve},
    .work = [](const Test &,
               std::uint64_t count) { return Work{.messages = count, .steps = count}; },
    .step = [](const Test &) -> std::string_view { return "one operation"; },
};

} // namespace testpmd
