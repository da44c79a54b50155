// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/congestion.hpp"

#include <utility>

namespace weft::reliable {
namespace {

// Wide enough for the bursts of a software port and a busy receiver, which look like a queue.
constexpr Duration tolerated_queue = std::chrono::milliseconds(1);
// With this much, a loss is more likely an overflow than noise.
constexpr Duration noticeable_queue = std::chrono::microseconds(60);
// A sender with no more packets than this in the queue is not its cause. This evens out shares.
constexpr double fair_backlog = 4;
// A delay that no shrinking has cured after this many rounds is a longer route.
constexpr std::uint32_t rounds_to_new_base = 256;

constexpr float recent_loss = 0.004F;
constexpr float heavy_loss = 0.15F;
constexpr std::uint32_t burst_of_losses = 4;
constexpr float loss_memory = 128; // packets
constexpr double loss_factor = 0.7;

constexpr double least_share = 0.125; // packets in a round trip
constexpr double cautious_step = 0.05;

} // namespace

void Congestion::limit_to(std::uint32_t packets)
{
    limit_ = std::max(packets, least_window);
    resize(window_);
}

void Congestion::on_acked(std::uint32_t packets)
{
    round_.acked += packets;
    if (starting_ && round_.window_full && round_.lost == 0)
        resize(window_ + packets);
}

void Congestion::end_round()
{
    const Round round = std::exchange(round_, {});
    const Duration queue = measure_queue(round);
    const bool heavy = loses_heavily(round);
    if (std::exchange(just_shrunk_, false))
        return;

    const bool queued = queue > std::clamp(base_ / 4, noticeable_queue, tolerated_queue / 2);
    // Resting cures no loss that a queue did not cause.
    if (round.lost > 0 && (queued || (heavy && window_ * loss_factor >= least_window)))
        return shrink(loss_factor);
    if (!round.window_full)
        return;
    if (queue > tolerated_queue) {
        const std::chrono::duration<double> trip = round.shortest;
        if (window_ * (queue / trip) > fair_backlog)
            shrink(std::max(0.5, (base_ + tolerated_queue) / trip));
        return;
    }
    if (queue > tolerated_queue / 2)
        starting_ = false;
    // Senders that refill a queue as fast as it drains would shut all others out.
    if (window_ < least_window || loss_rate_ > (queued ? recent_loss : heavy_loss))
        return resize(window_ + cautious_step * (1 + rest()));
    const double step = queue < tolerated_queue / 4 ? 1 + window_ / 48 : 1;
    resize(std::max<double>(window_ + step - round.lost, least_window));
}

// The round's shortest trip shows the queue that stands, and ignores one that comes and goes.
Duration Congestion::measure_queue(const Round &round)
{
    if (round.shortest == Duration::max())
        return {};
    if (round.shortest < base_ || delayed_rounds_ == rounds_to_new_base)
        base_ = round.shortest;
    const Duration queue = round.shortest - base_;
    delayed_rounds_ = queue > tolerated_queue ? delayed_rounds_ + 1 : 0;
    return queue;
}

// A queue too short to show as delay shows as this.
bool Congestion::loses_heavily(const Round &round)
{
    const auto lost = static_cast<float>(round.lost);
    const float all = lost + static_cast<float>(round.acked);
    loss_rate_ = (loss_rate_ * loss_memory + lost) / (loss_memory + all);
    if (loss_rate_ < recent_loss / 2)
        loss_rate_ = 0; // Left to decay, it would reach the slow subnormal numbers.
    return lost > heavy_loss * all && (round.lost >= burst_of_losses || loss_rate_ > heavy_loss);
}

void Congestion::shrink(double factor)
{
    resize(window_ * factor);
    starting_ = false;
    just_shrunk_ = window_ >= least_window;
}

void Congestion::resize(double packets) { window_ = std::clamp(packets, least_share, limit_); }

} // namespace weft::reliable
