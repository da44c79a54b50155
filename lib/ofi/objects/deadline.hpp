// SPDX-License-Identifier: BSD-3-Clause
// The timeout of a blocking call, and the signals that end it early.
#pragma once

#include "runtime/signals.hpp"

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <span>

namespace weft::ofi {

/// From the call's first sleep on, signals are let in only while it sleeps, so that none can come
/// between two sleeps and be missed.
class Deadline {
public:
    /// A negative timeout never ends.
    explicit Deadline(int milliseconds)
        : endless_(milliseconds < 0), end_(Clock::now() + std::chrono::milliseconds(milliseconds))
    {
    }

    bool has_passed() const { return !endless_ && Clock::now() >= end_; }

    /// Until one of them is readable. False if a signal came instead.
    bool sleep_on(std::span<pollfd> descriptors)
    {
        const std::chrono::nanoseconds left = std::max(end_ - Clock::now(), Clock::duration{});
        const timespec timeout{left.count() / std::nano::den, left.count() % std::nano::den};
        // With a descriptor ready, the kernel would leave a signal pending.
        return !was_signalled() && blocked_ &&
               ppoll(descriptors.data(), descriptors.size(), endless_ ? nullptr : &timeout,
                     &blocked_->previous_mask()) >= 0;
    }

    /// Runs the handlers of the signals that have come.
    bool was_signalled()
    {
        if (!blocked_) {
            blocked_.emplace();
            return false;
        }
        const timespec no_wait{};
        return ppoll(nullptr, 0, &no_wait, &blocked_->previous_mask()) < 0;
    }

private:
    using Clock = std::chrono::steady_clock;
    bool endless_;
    Clock::time_point end_;
    std::optional<BlockedSignals> blocked_;
};

} // namespace weft::ofi
