// SPDX-License-Identifier: BSD-3-Clause
// Time, passed in so that a simulator can stand in for it.
#pragma once

#include <chrono>
#include <string>
#include <thread>

namespace weft {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

class Clock {
public:
    virtual ~Clock() = default;
    virtual Instant now() const { return std::chrono::steady_clock::now(); }

    /// Lets others run, between the polls of a call that waits. `polls` is how many it has made.
    virtual void pause(unsigned polls) const
    {
        constexpr unsigned spins = 1000;
        if (polls < spins)
            std::this_thread::yield();
        else
            std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
};

/// "5s" or "250ms", as options take it.
inline std::string to_string(Duration duration)
{
    const auto ms = std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
    return ms % 1000 == 0 ? std::to_string(ms / 1000) + "s" : std::to_string(ms) + "ms";
}

} // namespace weft
