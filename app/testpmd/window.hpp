// SPDX-License-Identifier: BSD-3-Clause
// What MessageLoop, RmaLoop and CallLoop share: how many operations stay pending, and how they
// fail.
#pragma once

#include "payload.hpp"
#include "session.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace testpmd {

/// Up to this size a send or write is injected, and quiet.
constexpr std::size_t largest_inject = 256;

constexpr std::size_t round_up(std::size_t length, std::size_t unit)
{
    return (length + unit - 1) / unit * unit;
}

constexpr std::size_t slot_stride(std::size_t size) { return round_up(size, cache_line); }

/// `Loop` derives from it, and has the `poll()` that counts completions off `pending_`.
template <typename Loop>
class Window {
public:
    /// `separate`: each pending operation has a buffer of its own.
    Window(Session &session, const Test &test, bool separate)
        : session_(&session), endpoint_(&session.endpoint()), handling_(test.handling),
          burst_(test.burst)
    {
        const std::size_t size = std::max<std::size_t>(test.size, 1);
        const std::size_t bytes = handling_ != DataMode::none ? handled_bytes : untouched_bytes;
        window_ = std::max(std::min(bytes / size, widest), 2 * burst_);
        if (separate) {
            window_ = std::clamp<std::size_t>(slot_budget / size, 1, window_);
            burst_ = std::min(burst_, window_);
        }
        // Room for all: a poll that left some behind would leave the window short of receives.
        completions_.resize(2 * window_);
    }

    /// Below the test's if that many separate buffers would take too much memory.
    std::size_t burst() const { return burst_; }

    /// Takes the next burst's operations off `count`.
    std::size_t take_burst(std::uint64_t &count) const
    {
        const std::size_t taken = std::min<std::uint64_t>(count, burst_);
        count -= taken;
        return taken;
    }

    /// Whether the window has room for a burst.
    bool can_post() const { return pending_ + burst_ <= window_; }

    /// Polls until nothing is pending.
    [[nodiscard]] bool drain()
    {
        while (pending_ > 0)
            if (!loop().poll())
                return false;
        return true;
    }

    /// Why a verb returned false.
    const weft::Error &failure() const { return failure_; }
    /// How many operations brought wrong bytes since the last call.
    std::uint64_t take_errors() { return std::exchange(errors_, 0); }

protected:
    /// Records why a verb fails, and returns false.
    [[gnu::cold]] bool fail(weft::Error error)
    {
        failure_ = std::move(error);
        return false;
    }

    [[gnu::cold]] bool fail(const weft::Completion &done)
    {
        return fail(session_->failure_of(done));
    }

    /// After a post that was not accepted: whether to try again.
    [[gnu::noinline]] bool recover(weft::Posted posted)
    {
        return posted.again() ? loop().poll() : fail(posted.error());
    }

    /// Calls `attempt` until it is accepted or refused.
    [[gnu::always_inline]] bool retry_post(auto attempt)
    {
        for (;;) {
            const weft::Posted posted{attempt()};
            if (posted) [[likely]]
                return true;
            if (!recover(posted))
                return false;
        }
    }

    Session *session_;
    weft::Endpoint *endpoint_;
    std::vector<weft::Completion> completions_;
    std::uint64_t errors_ = 0;
    weft::Error failure_{};
    DataMode handling_;
    std::size_t burst_;
    std::size_t window_; ///< Pending operations in each direction.
    std::size_t pending_ = 0;

private:
    Loop &loop() { return static_cast<Loop &>(*this); }

    static constexpr std::size_t widest = 256;
    /// A window's worth. At 1 MiB it is ucx_perftest's 32 messages.
    static constexpr std::size_t untouched_bytes = 32 * mebi;
    /// Less when the data is handled, so that it stays in the cache.
    static constexpr std::size_t handled_bytes = 4 * mebi;
    /// The separate buffers of one direction, unless a single one is longer.
    static constexpr std::size_t slot_budget = 128 * mebi;
};

} // namespace testpmd
