// SPDX-License-Identifier: BSD-3-Clause
// How many packets may be in flight. It is decided once a round trip, from delay and loss together:
// a few losses on a path with no queue are noise, and cost only the packets that were lost.
#pragma once

#include "runtime/clock.hpp"

#include <algorithm>
#include <cstdint>

namespace weft::reliable {

class Congestion {
public:
    static constexpr std::uint32_t least_window = 2;
    static constexpr std::uint32_t first_window = 10;

    std::uint32_t window() const
    {
        return std::max(static_cast<std::uint32_t>(window_), least_window);
    }
    /// How many round trips to wait after each round. It stands in for a still smaller window, when
    /// there are more senders than the path has room for.
    double rest() const { return std::max(least_window / window_ - 1, 0.0); }
    void limit_to(std::uint32_t packets);

    /// Packets had to wait for the window. One that is not used up does not grow.
    void on_window_full() { round_.window_full = true; }
    void on_round_trip(Duration sample) { round_.shortest = std::min(round_.shortest, sample); }
    void on_acked(std::uint32_t packets);
    void on_lost() { ++round_.lost; }
    /// A packet that was taken for lost has arrived.
    void on_found() { round_.lost -= round_.lost > 0 ? 1 : 0; }

    /// A packet sent after the last call has arrived.
    void end_round();

private:
    struct Round {
        std::uint32_t acked = 0;
        std::uint32_t lost = 0;
        Duration shortest = Duration::max();
        bool window_full = false;
    };

    Duration measure_queue(const Round &round);
    bool loses_heavily(const Round &round);
    void shrink(double factor);
    void resize(double packets);

    double window_ = first_window;
    double limit_ = first_window;
    Round round_;
    Duration base_ = Duration::max(); ///< The round trip with empty queues.
    std::uint32_t delayed_rounds_ = 0;
    float loss_rate_ = 0;
    bool starting_ = true;     ///< The window doubles each round.
    bool just_shrunk_ = false; ///< This round's packets were sent before it did.
};

} // namespace weft::reliable
