// SPDX-License-Identifier: BSD-3-Clause
// What a path can carry, measured as BBR does: its highest recent delivery rate, and its round trip
// with none of our packets queued. Rates are in packets a second.
#pragma once

#include "runtime/clock.hpp"

#include <array>
#include <optional>
#include <utility>

namespace weft::net {

using Seconds = std::chrono::duration<double>;

/// From one packet's sending to its acknowledgement.
struct RoundSummary {
    std::uint32_t acked = 0;
    std::uint32_t lost = 0; ///< On the path, with no sign of a queue.
    Duration shortest = Duration::max();
    bool was_limited = false; ///< The window or the pacer held packets back.
};

class PathModel {
public:
    double rate() const { return rate_; }
    /// Duration::max() until there is a sample.
    Duration base() const { return base_; }
    /// The same without other flows' queues.
    Duration least_base() const { return least_base_; }
    /// The bandwidth-delay product, in packets.
    double bdp() const { return base_ == Duration::max() ? 0 : rate_ * Seconds(base_).count(); }
    /// A larger window would only lengthen a queue. `peers_queue` is what the peer's port holds.
    double useful_window(double peers_queue) const;
    /// Whether the rate has stopped growing since the path was new.
    bool is_full() const;
    /// Whether our packets are to leave the queue for now, so that the base can be measured.
    bool is_draining() const { return draining_rounds_ != 0; }
    double drain_window() const { return drain_window_; }

    /// As Congestion::share_among has set it.
    void set_weight(double weight) { weight_ = weight; }
    void on_round_trip(Duration sample)
    {
        base_ = std::min(base_, sample);
        least_base_ = std::min(least_base_, sample);
    }
    /// Returns the window that would make up for a change that this round has shown, or else 0.
    double end_round(const RoundSummary &round, Instant now);
    /// Whether it has just proved to hold too much of a shared queue. Asking resets it.
    bool take_excess() { return std::exchange(has_excess_, false); }
    /// After an outage the route may be another. The base is measured again, and the rate stays.
    void forget_base();

private:
    struct Past {
        Duration shortest{};
        std::uint32_t packets = 0;
    };

    double end_draining();
    void add_rate_sample(double sample, bool was_limited);
    void consider_draining(const RoundSummary &round, Instant now);
    /// Whether other flows keep a queue on the path.
    bool is_shared() const;
    bool has_queue(Duration round_trip) const;
    bool detect_longer_route(const RoundSummary &round);

    std::array<float, 8> rates_{};
    std::size_t next_rate_ = 0;
    double rate_ = 0;
    double latest_rate_ = 0;
    Instant period_began_;
    std::uint32_t period_acked_ = 0;
    bool period_was_limited_ = false;

    double plateau_ = 0; ///< The rate when it last grew by a quarter.
    unsigned periods_on_plateau_ = 0;

    Duration base_ = Duration::max();
    Duration least_base_ = Duration::max();
    unsigned rounds_with_queue_ = 0;
    unsigned draining_rounds_ = 0;
    unsigned rounds_after_outage_ = 0;
    Duration shortest_while_draining_{};
    Past before_draining_;
    double drain_window_ = 0;
    bool doubts_share_ = false; ///< The next draining is due soon.
    unsigned catch_ups_ = 0;
    bool has_excess_ = false;
    double weight_ = 1;
    Instant drained_at_;
    double best_since_draining_ = 0;

    std::array<Past, 4> past_{}; ///< The newest first.
};

} // namespace weft::net
