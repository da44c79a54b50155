// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/congestion.hpp"

#include <utility>

namespace weft::reliable {
namespace {

// Wide enough for the bursts of a software port and a busy receiver, which look like a queue.
constexpr Duration tolerated_queue = std::chrono::milliseconds(1);
// A sender with no more packets than this in the queue is not its cause. This evens out shares.
constexpr double fair_backlog = 4;
// A delay that no shrinking has cured after this many rounds is a longer route.
constexpr std::uint32_t rounds_to_new_base = 256;

constexpr float heavy_loss = 0.1F;
constexpr std::uint32_t burst_of_losses = 4;
constexpr float loss_memory = 128; // packets
constexpr double loss_factor = 0.7;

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

    if (heavy || (round.lost > 0 && queue > tolerated_queue / 2))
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
    const std::int64_t step = queue < tolerated_queue / 4 ? 1 + window_ / 32 : 1;
    resize(window_ + step - round.lost);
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
    if (loss_rate_ < heavy_loss / loss_memory)
        loss_rate_ = 0; // Left to decay, it would reach the slow subnormal numbers.
    return lost > heavy_loss * all && (round.lost >= burst_of_losses || loss_rate_ > heavy_loss);
}

void Congestion::shrink(double factor)
{
    resize(static_cast<std::int64_t>(window_ * factor));
    starting_ = false;
    just_shrunk_ = true;
}

void Congestion::resize(std::int64_t packets)
{
    window_ = static_cast<std::uint32_t>(std::clamp<std::int64_t>(packets, least_window, limit_));
}

} // namespace weft::reliable
