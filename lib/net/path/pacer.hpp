// SPDX-License-Identifier: BSD-3-Clause
// Spreads packets out in time, in bursts that suit segmentation offload: a token bucket.
#pragma once

#include "net/path/congestion.hpp"

namespace weft::net {

class Pacer {
public:
    /// How many of the `wanted` packets may leave now. It is 0 until a worthwhile burst may.
    std::size_t allow(std::size_t wanted, const Congestion &congestion, Instant now)
    {
        const double idle = Seconds(now - std::exchange(filled_at_, now)).count();
        // The fraction of a packet that a late wake-up has earned is kept.
        credit_ = std::min(credit_ + (idle > 0 ? idle * congestion.pacing_rate() : 0),
                           congestion.longest_burst() + 0.99);
        needed_ = std::clamp(congestion.shortest_burst(), 1.0, static_cast<double>(wanted));
        return credit_ < needed_ ? 0 : std::min(wanted, static_cast<std::size_t>(credit_));
    }

    void on_sent(std::size_t packets) { credit_ -= static_cast<double>(packets); }

    /// After allow() has given 0.
    Instant ready_at(const Congestion &congestion) const
    {
        return filled_at_ +
               std::chrono::ceil<Duration>(
                   Seconds((needed_ - credit_) / congestion.pacing_rate())) +
               Duration(1);
    }

private:
    double credit_ = Congestion::first_window;
    double needed_ = 1;
    Instant filled_at_;
};

} // namespace weft::net
