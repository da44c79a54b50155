// SPDX-License-Identifier: BSD-3-Clause
// When a worker gives its core away.
#pragma once

#include <optional>

namespace weft::core {

/// With more pollers than cores, spinning costs a time slice for each message. This makes idle
/// polls yield, but only while the scheduler shows that another task wants the core.
class YieldPolicy {
public:
    explicit YieldPolicy(bool enabled) : enabled_(enabled) {}

    void polled(bool found_work)
    {
        idle_polls_ = found_work ? 0 : idle_polls_ + 1;
        if (idle_polls_ >= yield_after_) [[unlikely]]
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
    unsigned yield_after_ = endless;
    bool enabled_;
    unsigned contested_ticks_ = 0;
    long switches_ = 0;
};

} // namespace weft::core
