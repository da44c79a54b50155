// SPDX-License-Identifier: BSD-3-Clause
// Time, passed in so that a simulator can stand in for it.
#pragma once

#include <chrono>
#include <string>

namespace weft {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

class Clock {
public:
    virtual ~Clock() = default;
    virtual Instant now() const { return std::chrono::steady_clock::now(); }
};

/// "5s" or "250ms", as options take it.
inline std::string to_string(Duration duration)
{
    const auto ms = std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
    return ms % 1000 == 0 ? std::to_string(ms / 1000) + "s" : std::to_string(ms) + "ms";
}

} // namespace weft
