// SPDX-License-Identifier: BSD-3-Clause
// Timing a peer's silence, in the same way on every link.
#pragma once

#include "runtime/settings.hpp"
#include "runtime/text.hpp"

namespace weft::link {

/// Says when a link should look at its peers' silence, and how much of the time counts.
class SilenceTimer {
public:
    SilenceTimer(const Settings &settings, Instant now)
        : interval_(std::clamp<Duration>(
              std::min(settings.network_timeout(), settings.connect_timeout) / 20,
              std::chrono::milliseconds(1), std::chrono::milliseconds(100))),
          checked_at_(now)
    {
    }

    Instant next() const { return checked_at_ + interval_; }

    /// If it is time: how long the worker has been polling or sleeping since the last.
    std::optional<Duration> due(Instant now)
    {
        if (now < next())
            return std::nullopt;
        // A longer gap means that we were away, and an answer may be waiting.
        return std::min(now - std::exchange(checked_at_, now), 2 * interval_);
    }

private:
    Duration interval_;
    Instant checked_at_;
};

/// After this much silence, a warning and the report of waits name the peer.
inline constexpr Duration silence_warning_time = std::chrono::seconds(5);

/// One peer's.
class Silence {
public:
    enum class Verdict { wait, probe, death };

    /// It was heard from, or nothing is expected of it.
    void reset() { lasted_.reset(); }
    Duration lasted() const { return lasted_.value_or(Duration{}); }
    void report(StatsRow &row) const { row.milliseconds("silent_ms", lasted()); }

    Verdict extend(Duration polled, Duration timeout)
    {
        // A probe draws the evidence of a death, so it does not wait for a long timeout.
        constexpr Duration latest_first_probe = std::chrono::milliseconds(400);
        lasted_ = lasted_ ? *lasted_ + polled : Duration{};
        if (*lasted_ >= timeout)
            return Verdict::death;
        return *lasted_ >= std::min(timeout / 10, latest_first_probe) ? Verdict::probe
                                                                      : Verdict::wait;
    }

private:
    std::optional<Duration> lasted_; ///< Empty if it was broken since the last check.
};

/// `state` guesses at the peer's, such as "stopped or not polling".
inline Error peer_timeout_error(Duration timeout, std::string_view state)
{
    return make_error(
        WEFT_ERR_PEER_GONE,
        "silent for {}: it is {}; if it is only slow, raise peer_timeout in --vdev=weft_engine0",
        to_string(timeout), state);
}

} // namespace weft::link
