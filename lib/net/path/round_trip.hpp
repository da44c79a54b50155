// SPDX-License-Identifier: BSD-3-Clause
// The smoothed round-trip time, after RFC 6298, and the timers that follow from it.
#pragma once

#include "runtime/clock.hpp"

#include <algorithm>

namespace weft::net {

/// How long a receiver that keeps polling may wait for a packet of its own to carry an ack.
inline constexpr Duration ack_delay = std::chrono::microseconds(40);

class RoundTrip {
public:
    void add(Duration sample)
    {
        if (!measured_) {
            measured_ = true;
            smoothed_ = std::min(sample, smoothed_);
            deviation_ = std::min<Duration>(sample / 2, std::chrono::milliseconds(2));
        }
        // A side that stopped polling for a while says little about the next round trip.
        latest_ = std::min(sample, 2 * probe_timeout());
        deviation_ += (std::chrono::abs(latest_ - smoothed_) - deviation_) / 4;
        smoothed_ += (latest_ - smoothed_) / 8;
    }

    bool is_measured() const { return measured_; }
    Duration smoothed() const { return smoothed_; }
    Duration latest() const { return latest_; }
    Duration recent() const { return std::max(smoothed_, latest_); }

    /// After this long an ack is overdue.
    Duration probe_timeout() const
    {
        return smoothed_ + std::max(4 * deviation_, smoothed_ / 4) + ack_delay;
    }

private:
    Duration smoothed_ = std::chrono::milliseconds(1);
    Duration deviation_{};
    Duration latest_{};
    bool measured_ = false;
};

/// `interval`, doubled for each try so far, up to `most`.
inline Duration backed_off(Duration interval, unsigned tries, Duration most)
{
    return std::min(interval * (1 << std::min(tries, 16U)), std::max(interval, most));
}

} // namespace weft::net
