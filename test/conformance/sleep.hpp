// SPDX-License-Identifier: BSD-3-Clause
// Nodes that sleep. A node that is used so is paused: nothing else polls it.
#pragma once

#include "conformance/node.hpp"

#include <poll.h>

namespace weft::test {

inline bool is_readable(Endpoint &endpoint, int timeout_ms = 0)
{
    Bed::current().let_packets_land();
    pollfd asked{must(endpoint.descriptor()), POLLIN, 0};
    return ::poll(&asked, 1, timeout_ms) == 1;
}

/// Polls the node until it may sleep.
inline void arm(Node &node)
{
    must(node.endpoint.descriptor());
    while (!node.endpoint.arm())
        node.poll();
}

/// Sleeps in weft_wait until the node has `count` completions, and calls `others` meanwhile. That
/// may be on another thread, so it must not check anything.
inline void sleep_beside(Node &node, std::size_t count, const std::function<void()> &others)
{
    node.paused = true;
    const auto sleep = [&] {
        Completion burst[64];
        for (bool woken = true; woken && node.completions.size() < count;) {
            const std::span<Completion> filled = node.endpoint.wait(burst, std::chrono::minutes(1));
            node.completions.insert(node.completions.end(), filled.begin(), filled.end());
            woken = !filled.empty();
        }
    };
    Bed::current().wait_beside(sleep, others);
    CHECK_EQ(node.completions.size(), count);
}

/// The next completion of a node that sleeps while nothing else runs.
inline Completion sleep_for_next(Node &node)
{
    Completion done[1];
    CHECK_EQ(node.endpoint.wait(done, std::chrono::minutes(1)).size(), 1U);
    return done[0];
}

inline void need_real_time()
{
    if (!Bed::current().runs_in_real_time())
        skip("descriptors and threads know nothing of this bed's clock");
}

} // namespace weft::test
