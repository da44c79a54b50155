// SPDX-License-Identifier: BSD-3-Clause
#include "net/path/policer_limit.hpp"

namespace weft::net {
namespace {

constexpr std::uint32_t interval_packets = 512;
// With this many losses, there is no need to wait for the rest of an interval.
constexpr std::uint32_t telling_losses = 12;
// A cap that is far too low must not take long to rise.
constexpr Duration longest_clean_interval = std::chrono::milliseconds(250);
constexpr double high_loss = 0.02;
constexpr double first_step = 0.0025;

} // namespace

void PolicerLimit::end_round(const RoundSummary &round, Instant now)
{
    acked_ += round.acked;
    lost_ += round.lost;
    const std::uint32_t all = acked_ + lost_;
    const bool counts = round.was_limited && ++rounds_ > 0;
    const bool is_over = rounds_ >= 2 && all != 0 &&
                         (all >= interval_packets ||
                          (rate_ != none && lost_ == 0 && now - began_ > longest_clean_interval) ||
                          (lost_ >= telling_losses && all >= interval_packets / 4));
    if (counts && !is_over)
        return;
    rounds_ = std::min(rounds_, 0);
    if (counts)
        end_interval(static_cast<double>(lost_) / all, acked_ / Seconds(now - began_).count());
    began_ = now;
    acked_ = lost_ = 0;
}

void PolicerLimit::end_interval(double loss, double delivered)
{
    if (rate_ == none) {
        random_loss_ *= 0.99;
        random_loss_ = random_loss_ < first_step ? 0 : random_loss_;
        lossy_intervals_ = loss > high_loss + 2 * random_loss_ ? lossy_intervals_ + 1 : 0;
        const double before = std::exchange(last_delivered_, delivered);
        if (lossy_intervals_ == 2) {
            lossy_intervals_ = 0;
            uncapped_loss_ = loss;
            cap(std::max(delivered, before));
        }
        return;
    }
    const double before = std::exchange(uncapped_loss_, 0);
    lossy_intervals_ = loss > high_loss / 4 ? lossy_intervals_ + 1 : 0;
    if ((before != 0 && loss > before / 2) || lossy_intervals_ == 4) {
        random_loss_ = loss;
        lossy_intervals_ = 0;
        rate_ = none;
    } else if (lossy_intervals_ != 0) {
        cap(std::min(delivered, rate_));
    } else {
        step_ *= 1.5;
        rate_ = step_ > 0.5 ? none : rate_ * (1 + step_);
    }
}

void PolicerLimit::cap(double delivered)
{
    constexpr double least_rate = 100;
    rate_ = std::max(0.99 * delivered, least_rate);
    step_ = first_step;
    rounds_ = -1; // The next round's packets were sent before this.
}

} // namespace weft::net
