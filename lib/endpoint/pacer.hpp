// SPDX-License-Identifier: BSD-3-Clause
// When a worker does its slow work, and when it gives its core away.
#pragma once

#include "runtime/clock.hpp"

namespace weft::core {

/// Says when a millisecond has passed, without reading the clock at every poll.
class Ticker {
public:
    static constexpr Duration period = std::chrono::milliseconds(1);

    /// Call it once a poll. If it is true, ask is_due().
    bool worth_a_look() { return --countdown_ == 0; }
    bool is_due(Instant now);

    /// For a worker that may sleep before it.
    void look_at_next_poll() { countdown_ = 1; }
    Instant next_tick() const { return next_tick_; }

private:
    unsigned countdown_ = 1;
    unsigned stride_ = 1;
    Instant last_look_{};
    Instant next_tick_{};
};

/// With more pollers than cores, spinning costs a time slice for each message. This makes idle
/// polls yield, but only while the scheduler shows that another task wants the core.
class Courtesy {
public:
    explicit Courtesy(bool enabled) : enabled_(enabled) {}

    void polled(bool found_work)
    {
        idle_polls_ = found_work ? 0 : idle_polls_ + 1;
        if (idle_polls_ >= patience_) [[unlikely]]
            yield();
    }

    void tick();
    /// How often the thread has lost its core, as of the last tick. Empty if it does not look.
    std::optional<long> preemptions() const
    {
        return enabled_ ? std::optional(switches_) : std::nullopt;
    }
    /// Sleeping gives the core away too.
    void rest() { idle_polls_ = 0; }

private:
    static constexpr unsigned endless = ~0U;

    void yield();

    unsigned idle_polls_ = 0;
    unsigned patience_ = endless;
    bool enabled_;
    unsigned contested_ticks_ = 0;
    long switches_ = 0;
};

} // namespace weft::core
