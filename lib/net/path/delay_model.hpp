// SPDX-License-Identifier: BSD-3-Clause
// How much longer a path takes for each packet that it has in flight. A line through its base round
// trip and its recent ones gives that, whether or not the path is ever full.
#pragma once

#include "net/path/path_model.hpp"

namespace weft::net {

class DelayModel {
public:
    Seconds per_packet() const { return Seconds(excess_ / depth_); }
    Instant sampled_at() const { return sampled_at_; }

    /// With `depth` packets in flight, the round trip was that much longer than the base.
    void add(Duration excess, std::uint32_t depth, Instant now)
    {
        // Too much on a slow path holds up all the rest, so bad news counts for more. But one pause
        // of a host must not turn the order of the paths round.
        const double expected = excess_ / depth_ * depth;
        const double seconds =
            std::clamp(Seconds(excess).count(), least, 4 * expected + 50e-6 * depth);
        const double gain = seconds > expected ? 1.0 / 4 : 1.0 / 16;
        excess_ += (seconds - excess_) * gain;
        depth_ += (depth - depth_) * gain;
        sampled_at_ = now;
    }

    /// Gives a path that seemed slow, and so goes unused, another chance.
    void fade() { excess_ = std::max(excess_ * 0.75, least); }

private:
    static constexpr double least = 1e-9;

    double excess_ = least;
    double depth_ = 1;
    Instant sampled_at_;
};

} // namespace weft::net
