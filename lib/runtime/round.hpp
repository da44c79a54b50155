// SPDX-License-Identifier: BSD-3-Clause
// Spreads a periodic visit to many items over a worker's ticks, so that no poll is long.
#pragma once

#include "runtime/clock.hpp"

namespace weft {

class IncrementalScan {
public:
    /// Up to this many are visited at once.
    static constexpr std::size_t min_batch = 128;

    void begin(std::size_t items, Duration period, Instant now)
    {
        is_over_ = false;
        share_ = std::max(min_batch, items / ticks_in(period) + 1);
        taken_at_ = now;
    }

    void end() { is_over_ = true; }
    bool is_over() const { return is_over_; }

    /// How many to visit now. A worker that ticks seldom takes more, and so ends in time too.
    std::size_t take(Instant now) { return share_ * ticks_in(now - std::exchange(taken_at_, now)); }

private:
    static std::size_t ticks_in(Duration time)
    {
        return static_cast<std::size_t>(
            std::max<Duration::rep>(time / std::chrono::milliseconds(1), 1));
    }

    bool is_over_ = true;
    std::size_t share_ = 0;
    Instant taken_at_{};
};

} // namespace weft
