// SPDX-License-Identifier: BSD-3-Clause
#include "net/path/path_model.hpp"

#include <algorithm>

namespace weft::net {
namespace {

using namespace std::chrono_literals;

// A shorter measurement would see the bursts of a software port, and not the path.
constexpr Duration shortest_period = 1ms;
// Either end may lose its core for this long, and the path should stay busy meanwhile.
constexpr Seconds host_pause = 2ms;
constexpr double least_headroom = 16;
constexpr double least_drain_window = 4;
constexpr unsigned periods_to_full = 3;
// A queue that is shorter is not worth draining, and a smaller step is no other route.
constexpr Duration noticeable_delay = 1ms;
constexpr Duration drain_interval = 2s;

} // namespace

bool PathModel::is_shared() const { return has_queue(base_); }

bool PathModel::has_queue(Duration round_trip) const
{
    return round_trip - least_base_ > std::max(least_base_ / 4, noticeable_delay);
}

double PathModel::useful_window(double peers_queue) const
{
    // The rate is a round old, so a window that doubles each round needs twice the usual gain.
    // Beside a flow that keeps a queue, an equal share takes as long a queue of our own.
    const double gain = !is_full() ? 4 : is_shared() ? 2.5 : 1.5;
    const double for_pauses =
        rate_ == 0 ? peers_queue : std::min(rate_ * host_pause.count(), peers_queue);
    return gain * bdp() + std::max(for_pauses, least_headroom);
}

bool PathModel::is_full() const { return periods_on_plateau_ == periods_to_full; }

void PathModel::forget_base()
{
    draining_rounds_ = 0;
    rounds_after_outage_ = 2;
}

double PathModel::end_round(const RoundSummary &round, Instant now)
{
    if (rounds_after_outage_ != 0) {
        // Its first round may still have a sample from the old route.
        const bool has_base = --rounds_after_outage_ == 0 && round.shortest != Duration::max();
        if (has_base)
            least_base_ = base_ = round.shortest;
        period_began_ = now;
        period_acked_ = 0;
        past_ = {};
        return has_base ? bdp() : 0;
    }
    if (is_draining()) {
        shortest_while_draining_ = std::min(shortest_while_draining_, round.shortest);

        drained_at_ = period_began_ = now;
        period_acked_ = 0;
        best_since_draining_ = latest_rate_;
        past_ = {};
        return --draining_rounds_ == 0 && shortest_while_draining_ != Duration::max()
                   ? end_draining()
                   : 0;
    }
    period_acked_ += round.acked;
    period_was_limited_ |= round.was_limited;
    if (now - period_began_ >= shortest_period) {
        const Seconds lasted = now - std::exchange(period_began_, now);
        add_rate_sample(std::exchange(period_acked_, 0) / lasted.count(),
                        std::exchange(period_was_limited_, false));
    }
    if (round.shortest == Duration::max() || !round.was_limited)
        return 0;
    // Other flows make such steps too, as they come and go.
    if (!is_shared() && detect_longer_route(round))
        return bdp();
    consider_draining(round, now);
    return 0;
}

void PathModel::add_rate_sample(double sample, bool was_limited)
{
    // A sender with little to send learns only that the path can do that much.
    if (!was_limited && sample <= rate_)
        return;
    rates_[next_rate_++ % rates_.size()] = static_cast<float>(sample);
    rate_ = std::ranges::max(rates_);
    latest_rate_ = sample;
    best_since_draining_ = std::max(best_since_draining_, sample);
    if (periods_on_plateau_ < periods_to_full && rate_ >= plateau_ * 1.25) {
        plateau_ = rate_;
        periods_on_plateau_ = 0;
    } else if (was_limited && periods_on_plateau_ < periods_to_full) {
        ++periods_on_plateau_;
    }
}

// If the delay stays while our packets are out of the queue, it is another flow's or the route's.
// It then counts as the base, so that a flow which fills the queue cannot push us out.
void PathModel::consider_draining(const RoundSummary &round, Instant now)
{
    const Duration since = now - drained_at_;
    const bool is_losing_share =
        latest_rate_ < 0.8 * best_since_draining_ && since > 2 * round.shortest;
    const bool is_due = since > (doubts_share_ ? 6 * round.shortest
                                               : std::max(drain_interval, 32 * round.shortest));
    // A longer route needs two rounds to show as one.
    rounds_with_queue_ = has_queue(round.shortest) ? std::min(rounds_with_queue_ + 1, 4U) : 0;
    if (!is_full() || rounds_with_queue_ < 4 || (!is_losing_share && !is_due))
        return;
    draining_rounds_ = 2;
    before_draining_ = {round.shortest, round.acked};
    drain_window_ = std::max(is_shared() ? round.acked / 2.0 : 0.75 * bdp(), least_drain_window);
    shortest_while_draining_ = Duration::max();
}

// A flow that does not heed delay may have taken the queue while we kept out of it, and CUBIC would
// need many seconds to even that out. Taking half of our packets out of a queue shortens the round
// trip by half of our share, which tells that share. Many flows make any share small, so this
// helps only a few times. A paced flow also escapes many of the losses at a full queue, and so has
// to give way by itself.
double PathModel::end_draining()
{
    constexpr unsigned most_catch_ups = 3;
    constexpr double low_share = 0.3;
    constexpr double high_share = 0.6;
    const bool was_shared = is_shared();
    base_ = shortest_while_draining_;
    catch_ups_ = is_shared() ? catch_ups_ : 0;
    doubts_share_ = is_shared() && !was_shared;
    const double removed = 1 - drain_window_ / before_draining_.packets;
    if (!was_shared || removed < 0.4)
        return 0;
    const double share = (1 - Seconds(base_) / before_draining_.shortest) / removed;
    has_excess_ = share > high_share * weight_ && is_shared();
    if (share > low_share || !is_shared() || catch_ups_ == most_catch_ups || weight_ < 1)
        return 0;
    ++catch_ups_;
    doubts_share_ = true;
    return before_draining_.packets * (share < low_share / 2 ? 2 : 1.5);
}

// A queue grows bit by bit, or with our window. A longer route is a step between two levels.
bool PathModel::detect_longer_route(const RoundSummary &round)
{
    const auto are_level = [](Duration one, Duration other) {
        return std::chrono::abs(one - other) < one / 16;
    };
    const Past &before = past_[2];
    const bool is_step =
        round.shortest > before.shortest + std::max(before.shortest / 5, noticeable_delay) &&
        are_level(round.shortest, past_[0].shortest) &&
        are_level(before.shortest, past_[3].shortest) &&
        round.acked <= std::min(before.packets, past_[3].packets) * 1.1;
    if (!is_step) {
        std::shift_right(past_.begin(), past_.end(), 1);
        past_[0] = {round.shortest, round.acked};
        return false;
    }

    least_base_ = base_ = std::min(base_ + round.shortest - before.shortest, round.shortest);
    past_ = {};
    return true;
}

} // namespace weft::net
