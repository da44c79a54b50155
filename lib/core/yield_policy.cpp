// SPDX-License-Identifier: BSD-3-Clause
#include "core/yield_policy.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

namespace weft::core {

void YieldPolicy::yield()
{
    idle_polls_ = 0;
    sched_yield();
}

void YieldPolicy::tick()
{
    // One switch is a kernel thread passing by; one at each tick is a rival.
    constexpr unsigned ticks_until_contended = 3;
    constexpr unsigned polls_before_yield = 8;
    constexpr unsigned long_idle = 64;
    if (!enabled_)
        return;
    // Offering the core is how a rival comes to show between time slices.
    if (idle_polls_ >= long_idle)
        yield();
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    const bool contested = usage.ru_nivcsw != std::exchange(switches_, usage.ru_nivcsw);
    contested_ticks_ = contested ? std::min(contested_ticks_ + 1, ticks_until_contended) : 0;
    yield_after_ = contested_ticks_ == ticks_until_contended ? polls_before_yield : endless;
}

} // namespace weft::core
