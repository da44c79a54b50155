// SPDX-License-Identifier: BSD-3-Clause
// Time, passed in so that a simulator can stand in for it.
#pragma once

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace weft {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

class Clock {
public:
    virtual ~Clock() = default;
    virtual Instant now() const { return std::chrono::steady_clock::now(); }

    /// Since 1970. It may step, and other hosts' may differ.
    virtual Duration wall_time() const
    {
        return std::chrono::system_clock::now().time_since_epoch();
    }

    /// How long a call that waits goes on polling before it sleeps: about what a wake-up costs.
    virtual Duration spin_time() const { return std::chrono::microseconds(50); }

    /// Returns when a descriptor is ready, at `until`, or sooner.
    virtual void sleep(std::span<pollfd> descriptors, Instant until) const
    {
        const Duration::rep left = std::max(until - now(), Duration{}).count();
        const timespec timeout{left / std::nano::den, left % std::nano::den};
        ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr);
    }
};

/// When to look again for something that no descriptor shows: soon after activity, then less often.
class Backoff {
public:
    static constexpr Duration shortest = std::chrono::microseconds(50);
    static constexpr Duration longest = std::chrono::milliseconds(16);

    /// `activity` is any count that changes with it.
    Instant next(Instant now, std::uint64_t activity)
    {
        if (std::exchange(seen_, activity) != activity)
            active_at_ = now;
        return now + std::clamp((now - active_at_) / 4, shortest, longest);
    }

private:
    std::uint64_t seen_ = UINT64_MAX;
    Instant active_at_;
};

/// "5s" or "250ms", as options take it.
inline std::string to_string(Duration duration)
{
    const auto ms = std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
    return ms % 1000 == 0 ? std::to_string(ms / 1000) + "s" : std::to_string(ms) + "ms";
}

} // namespace weft
