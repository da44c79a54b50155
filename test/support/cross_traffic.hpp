// SPDX-License-Identifier: BSD-3-Clause
// A model of a TCP flow that always has data: CUBIC (RFC 9438) without pacing, as in a kernel.
#pragma once

#include "conditions.hpp"

#include <cmath>
#include <deque>

namespace weft::test {

class CrossTraffic {
public:
    explicit CrossTraffic(Instant start) : pending_{{start, Fate::none}} {}

    /// Runs it up to `now`. `enqueue(time)` offers a packet to the bottleneck, and gives the time
    /// of its acknowledgement and whether it has passed.
    void advance(Instant now, auto &&enqueue)
    {
        while (pending_.front().at <= now) {
            const Pending news = pending_.front();
            pending_.pop_front();
            hear(news);
            while (static_cast<double>(pending_.size()) + 1 <= window_) {
                const auto [at, has_passed] = enqueue(news.at);
                pending_.push_back({std::max(at, news.at + Duration(1)),
                                    has_passed ? Fate::acked : Fate::lost, news.at});
            }
        }
    }

    std::uint64_t delivered = 0;

private:
    enum class Fate : std::uint8_t { none, acked, lost };
    struct Pending {
        Instant at;
        Fate fate;
        Instant sent_at = {};
    };

    void hear(const Pending &news)
    {
        delivered += news.fate == Fate::acked ? 1 : 0;
        if (news.fate == Fate::none || news.sent_at <= reduced_at_)
            return;
        if (news.fate == Fate::lost) {
            peak_ = window_ < peak_ ? window_ * 0.85 : window_;
            reno_ = window_ = std::max(window_ * 0.7, 2.0);
            to_peak_ = std::cbrt(std::max(peak_ - window_, 0.0) / 0.4);
            reduced_at_ = news.at;
        } else if (peak_ == 0) {
            ++window_;
            // HyStart ends slow start when the round trip has risen.
            const Duration trip = news.at - news.sent_at;
            base_ = std::min(base_, trip);
            if (window_ >= 16 && trip > base_ + std::clamp<Duration>(base_ / 8, 4ms, 16ms)) {
                reno_ = peak_ = window_;
                reduced_at_ = news.at;
            }
        } else {
            const double time =
                std::chrono::duration<double>(news.at - reduced_at_).count() - to_peak_;
            const double target =
                std::clamp(peak_ + 0.4 * time * time * time, window_, 1.5 * window_);
            reno_ += 0.53 / window_;
            window_ = std::max(window_ + (target - window_) / window_, reno_);
        }
    }

    std::deque<Pending> pending_;
    double window_ = 10;
    double peak_ = 0;
    double reno_ = 0;
    double to_peak_ = 0;
    Instant reduced_at_{};
    Duration base_ = Duration::max();
};

} // namespace weft::test
