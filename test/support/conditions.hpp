// SPDX-License-Identifier: BSD-3-Clause
// What a fabric does to the datagrams that it carries.
#pragma once

#include "runtime/clock.hpp"

namespace weft::test {

using namespace std::chrono_literals;

struct Conditions {
    static constexpr std::size_t full_datagram = 1472;

    Duration delay = 20us;
    Duration jitter{};
    double loss = 0;
    double repeats = 0;
    double corruption = 0;
    bool ports_full = false;

    /// In front of each IP, if the time is not 0.
    struct Bottleneck {
        Duration per_full_datagram{};
        int queue = 0;
        int marks_above = 0; ///< ECN marks packets that find a longer queue, unless this is 0.
    } bottleneck;

    /// In front of each IP, if the time is not 0: a token bucket that drops what exceeds it.
    struct Policer {
        Duration per_full_datagram{};
        int bucket = 0;
    } policer;
};

} // namespace weft::test
