// SPDX-License-Identifier: BSD-3-Clause
// Congestion control: CUBIC (RFC 9438), with pacing and ECN (RFC 8511). doc/protocol.md lists
// where it departs from that, and why. The unit is a packet.
#pragma once

#include "net/path/policer_limit.hpp"

#include <utility>

namespace weft::net {

class Congestion {
public:
    static constexpr std::uint32_t first_window = 10;

    /// How many packets may be in flight.
    std::uint32_t window() const { return whole_window_; }
    /// In packets a second.
    double pacing_rate() const { return pacing_rate_; }
    /// How many packets may leave back to back, and how many are worth waiting for.
    double longest_burst() const { return longest_burst_; }
    double shortest_burst() const { return std::min(pacing_rate_ * 100e-6, longest_burst_ / 2); }
    const PathModel &model() const { return model_; }

    /// `peers_queue` is how many datagrams the peer's port can hold.
    void start(std::uint32_t peers_queue, Instant now);
    /// The path is a stream, which has congestion control of its own.
    void stand_aside();
    /// That many of the connection's paths carry data, and may all cross one bottleneck.
    void share_among(std::size_t paths);
    /// The queueing delay at which a loss has just reduced the window, or else 0. Asking resets it.
    Duration take_reduction() { return std::exchange(reduced_at_queue_, {}); }
    /// Another path has done so. If this one has as long a queue, it is likely the same.
    void on_reduced_elsewhere(Duration queue, std::uint64_t largest, std::uint64_t next,
                              Instant now);
    /// Of about the last 64 packets.
    float loss_rate() const { return loss_rate_; }
    void forget_losses() { loss_rate_ = 0; }
    /// The window or the pacer has held packets back. Only then does the window grow.
    void on_limited() { round_.was_limited = true; }
    /// Sending it took this long, during which no ack was read.
    void on_batch_sent(Duration took) { batch_time_ += (took - batch_time_) / 8; }
    void on_round_trip(Duration sample);
    /// `largest` is the highest packet number that the peer has, and `next` the next to be sent.
    void on_acked(std::uint32_t packets, std::uint64_t largest, std::uint64_t next, Instant now);
    struct Loss {
        std::uint64_t number;
        Instant sent_at;
        bool at_receiver; ///< The peer's own port had no room for it.
    };
    void on_lost(const Loss &loss, std::uint64_t next, Instant now);
    /// A packet that was taken for lost has arrived.
    void on_found();
    void on_marked(std::uint64_t largest, std::uint64_t next, Instant now);

private:
    /// The curve that the window follows after a reduction.
    struct Epoch {
        Instant began;
        double peak = 0;    ///< W_max
        double to_peak = 0; ///< K, in seconds
        double reno = 0;    ///< W_est
    };

    bool is_slow_start() const { return epoch_.peak == 0; }
    Duration queueing_delay() const
    {
        return std::max(latest_[0], latest_[1]) - model_.least_base();
    }
    void grow(std::uint32_t packets, Instant now);
    void reduce(double target, std::uint64_t next, Instant now);
    void move_tiny_window(double window, Instant now);
    bool is_outage(const Loss &loss);
    void undo_reduction();
    /// Ends slow start, or starts the curve again, without a reduction.
    void level_off(Instant now);
    double effective_window() const { return std::min(window_, useful_window_); }
    void end_round(Instant now);
    void update_limits();

    double window_ = first_window; ///< Below one packet, only the pacer can keep to it.
    double useful_window_ = first_window;
    std::uint32_t whole_window_ = first_window;
    double pacing_rate_ = PolicerLimit::none;
    double longest_burst_ = first_window;
    double peers_queue_ = 0;
    double weight_ = 1; ///< Its part of the growth that one flow is allowed.
    Duration reduced_at_queue_{};
    bool stands_aside_ = false;
    Epoch epoch_;

    std::uint64_t recovery_ends_at_ = 0; ///< The first packet after the last reduction.
    std::uint64_t outage_before_ = 0;    ///< Losses before this packet were in an outage.
    std::uint32_t losses_in_recovery_ = 0;
    std::uint32_t losses_since_ack_ = 0;
    Instant first_of_them_sent_at_;
    Instant outage_at_;
    double window_before_ = 0; ///< To go back to, if the losses prove false.
    Epoch epoch_before_;

    RoundSummary round_;
    std::uint64_t round_ends_at_ = 1;
    Instant round_began_;
    bool was_limited_ = false; ///< In the round before.
    float loss_rate_ = 0;
    std::array<Duration, 2> latest_{};
    Duration batch_time_{};
    Duration pacing_trip_{};
    Duration deepest_queue_{}; ///< At the last loss, or the longest that was seen since then.

    PathModel model_;
    PolicerLimit policer_;
};

} // namespace weft::net
