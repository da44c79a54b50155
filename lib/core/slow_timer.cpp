// SPDX-License-Identifier: BSD-3-Clause
#include "core/slow_timer.hpp"

#include <algorithm>
#include <utility>

namespace weft::core {

bool SlowTimer::is_due(Instant now)
{
    // A program that stops spinning and polls rarely waits this many polls for its next tick, once.
    constexpr unsigned longest_stride = 32;
    const bool spinning = now - std::exchange(last_clock_read_, now) < period / 4;
    countdown_ = stride_ = spinning ? std::min(stride_ * 2, longest_stride) : 1;
    if (now < next_tick_)
        return false;
    next_tick_ = now + period;
    return true;
}

} // namespace weft::core
