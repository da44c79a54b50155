// SPDX-License-Identifier: BSD-3-Clause
#include "net/path/congestion.hpp"

#include "wire/packet.hpp"

#include <cmath>

namespace weft::net {
namespace {

using namespace std::chrono_literals;

constexpr double cubic_c = 0.4;
constexpr double loss_beta = 0.7;
constexpr double ecn_beta = 0.85;
constexpr double excess_beta = 0.8;
constexpr double reno_alpha = 3 * (1 - loss_beta) / (1 + loss_beta);
// Where Reno stops, at two packets, a crowd of senders may still overload a port. A window below
// that moves in small steps, so that the crowd stays even, and it balances a loss rate of
// tiny_loss + crowd_loss / window, so that lighter random loss cannot hold it down.
constexpr double tiny_window = 2;
constexpr double tiny_step = 0.08;
constexpr double tiny_loss = 0.18;
constexpr double crowd_loss = 0.014;
// The kernel pushes back before this, unless the path is very long.
constexpr std::uint32_t stream_window = 4096;
constexpr std::uint32_t least_outage = 16; // packets
constexpr double least_window = 1.0 / 64;

// A loss with less queueing delay than this is taken for a random one, unless losses are heavy.
constexpr Duration telling_queue = 150us;
constexpr float heavy_loss = 0.2F;
// One of a crowd may have begun when the queue was full already, and so see no such delay. Less
// loss counts as heavy for a small window, unless the whole round trip is too short to hide a
// queue.
constexpr float heavy_loss_in_crowd = 0.06F;
constexpr double crowd_window = 64;
constexpr float loss_memory = 64; // packets

double tiny_growth(double window)
{
    const double balanced = std::min(tiny_loss + crowd_loss / window, 0.7);
    return window * tiny_step * balanced / (1 - balanced);
}

} // namespace

void Congestion::start(std::uint32_t peers_queue, Instant now)
{
    peers_queue_ = peers_queue;
    useful_window_ = model_.useful_window(peers_queue_);
    round_began_ = now;
}

void Congestion::stand_aside()
{
    stands_aside_ = true;
    whole_window_ = stream_window;
    longest_burst_ = stream_window;
}

// Paths that grow by their parts and shrink together behave as one flow (as in RFC 6356).
void Congestion::share_among(std::size_t paths)
{
    weight_ = 1 / static_cast<double>(std::max<std::size_t>(paths, 1));
    model_.set_weight(weight_);
}

void Congestion::on_reduced_elsewhere(Duration queue, std::uint64_t largest, std::uint64_t next,
                                      Instant now)
{
    if (largest >= recovery_ends_at_ && window_ > tiny_window &&
        model_.least_base() != Duration::max() &&
        std::chrono::abs(queueing_delay() - queue) < queue / 4)
        reduce(std::max(loss_beta * effective_window(), tiny_window), next, now);
}

void Congestion::on_round_trip(Duration sample)
{
    sample = std::max<Duration>(sample, 1us);
    latest_ = {sample, latest_[0]};
    round_.shortest = std::min(round_.shortest, sample);
    model_.on_round_trip(sample);
    deepest_queue_ = std::max(deepest_queue_, std::min(latest_[0], latest_[1]) - model_.base());
    if (pacing_trip_ == Duration{} || sample < pacing_trip_ / 2)
        pacing_trip_ = sample;
}

void Congestion::on_acked(std::uint32_t packets, std::uint64_t largest, std::uint64_t next,
                          Instant now)
{
    round_.acked += packets;
    losses_since_ack_ = 0;
    // Left to decay, it would reach the slow subnormal numbers.
    loss_rate_ = loss_rate_ < 1e-4F
                     ? 0
                     : loss_rate_ * loss_memory / (loss_memory + static_cast<float>(packets));
    if (window_ < tiny_window)
        move_tiny_window(window_ + packets * tiny_growth(window_), now);
    else if (largest >= recovery_ends_at_ && (was_limited_ || round_.was_limited) &&
             !model_.is_draining())
        grow(packets, now);
    if (largest >= round_ends_at_) {
        round_ends_at_ = next;
        end_round(now);
    }
    update_limits();
}

void Congestion::grow(std::uint32_t packets, Instant now)
{
    // As in HyStart (RFC 9406), a queue that begins to stand shows that the path is nearly full.
    const bool has_queue = std::min(latest_[0], latest_[1]) - model_.base() >
                           std::clamp<Duration>(model_.base() / 8, 4ms, 16ms);
    double grown = window_ + (has_queue ? packets / 8.0 : packets);
    if (!is_slow_start()) {
        const double alpha = epoch_.reno < window_before_ ? reno_alpha : 1;
        epoch_.reno += packets * alpha * weight_ / window_;
        const double past_peak = Seconds(now - epoch_.began + latest_[0]).count() - epoch_.to_peak;
        const double target =
            std::clamp(epoch_.peak + cubic_c * weight_ * past_peak * past_peak * past_peak, window_,
                       1.5 * window_);
        grown =
            std::max(window_ + (target - window_) * std::min(packets / window_, 1.0), epoch_.reno);
    }
    window_ = std::min(grown, std::max(window_, useful_window_));
    epoch_.reno = std::min(epoch_.reno, window_);
}

// A full queue drops some packets and passes others. Losing all for a while is a cut or a new
// route.
bool Congestion::is_outage(const Loss &loss)
{
    if (losses_since_ack_++ == 0)
        first_of_them_sent_at_ = loss.sent_at;
    return losses_since_ack_ >= least_outage && loss.sent_at > outage_at_ + 1s &&
           loss.sent_at - first_of_them_sent_at_ > std::max<Duration>(model_.base() / 4, 2ms);
}

void Congestion::on_lost(const Loss &loss, std::uint64_t next, Instant now)
{
    const auto &[number, sent_at, at_receiver] = loss;
    if (number < outage_before_)
        return;
    if (!at_receiver && is_outage(loss)) {
        if (losses_in_recovery_ != 0 && losses_in_recovery_ <= losses_since_ack_)
            undo_reduction();
        outage_before_ = next;
        outage_at_ = now;
        round_.lost = 0;
        loss_rate_ = 0;
        model_.forget_base();
        return update_limits();
    }

    if (window_ < tiny_window) {
        move_tiny_window(window_ * (1 - tiny_step), now);
        return update_limits();
    }
    const Duration round_trip = std::max(latest_[0], latest_[1]);
    const bool has_queue = queueing_delay() >= telling_queue + 2 * batch_time_;
    if (!at_receiver) {
        round_.lost += has_queue ? 0U : 1U;
        loss_rate_ += (1 - loss_rate_) / loss_memory;
    }

    if (number < recovery_ends_at_) {
        ++losses_in_recovery_;
        return;
    }
    const double window = effective_window();
    const bool may_be_crowded =
        window < crowd_window && round_trip >= telling_queue + 2 * batch_time_;
    if (at_receiver) {
        // It paused. That says nothing against the packets that the path itself holds.
        reduce(std::max(loss_beta * window, std::min(window, 1.5 * model_.bdp())), next, now);
    } else if (has_queue || loss_rate_ > (may_be_crowded ? heavy_loss_in_crowd : heavy_loss)) {
        deepest_queue_ = round_trip - model_.base();
        reduced_at_queue_ = queueing_delay();
        // After slow start, 0.7 of the window would still overflow the queue.
        const double carried = std::max(model_.bdp(), window / 2);
        reduce(is_slow_start() ? std::min(loss_beta * window, carried) : loss_beta * window, next,
               now);
    } else {
        return;
    }
    losses_in_recovery_ = 1;
}

void Congestion::on_found()
{
    round_.lost -= round_.lost > 0 ? 1 : 0;
    loss_rate_ = std::max(loss_rate_ - 1 / loss_memory, 0.0F);
    if (losses_in_recovery_ == 1)
        undo_reduction();
    else if (losses_in_recovery_ != 0)
        --losses_in_recovery_;
}

void Congestion::undo_reduction()
{
    losses_in_recovery_ = 0;
    window_ = std::max(window_, window_before_);
    epoch_ = epoch_before_;
}

void Congestion::on_marked(std::uint64_t largest, std::uint64_t next, Instant now)
{
    // Beside a flow that ignores marks, every packet has one, and they must not stop us.
    if (largest >= recovery_ends_at_ && window_ > tiny_window)
        reduce(std::max((is_slow_start() ? loss_beta : ecn_beta) * effective_window(), tiny_window),
               next, now);
}

void Congestion::reduce(double target, std::uint64_t next, Instant now)
{
    epoch_before_ = epoch_;
    window_before_ = effective_window();
    window_ = target;
    // "Fast convergence": a flow whose share is falling leaves the others more room.
    const double peak =
        window_before_ < epoch_.peak ? (window_before_ + window_) / 2 : window_before_;
    epoch_ = {.began = now,
              .peak = peak,
              .to_peak = std::cbrt((peak - window_) / (cubic_c * weight_)),
              .reno = window_};
    recovery_ends_at_ = next;
    losses_in_recovery_ = 0;
    update_limits();
}

void Congestion::move_tiny_window(double window, Instant now)
{
    window_ = std::clamp(window, least_window, tiny_window);
    level_off(now);
}

void Congestion::level_off(Instant now)
{
    epoch_ = {.began = now, .peak = window_, .to_peak = 0, .reno = window_};
}

void Congestion::end_round(Instant now)
{
    const RoundSummary round = std::exchange(round_, {});
    was_limited_ = round.was_limited;
    const Duration lasted = now - std::exchange(round_began_, now);
    const bool is_at_limit = window_ >= useful_window_;
    if (!round.was_limited || is_at_limit) // The curve stands still while the window is not in use.
        epoch_.began = std::min(epoch_.began + lasted, now);
    if (round.shortest != Duration::max())
        pacing_trip_ = round.shortest;

    policer_.end_round(round, now);
    const double wanted = model_.end_round(round, now);
    useful_window_ = std::min(model_.useful_window(peers_queue_), wire::sequence_window / 2.0);
    if (window_ < wanted) {
        window_ = wanted;
        level_off(now);
    } else if (model_.take_excess() && window_ > 2 * tiny_window) {
        reduce(excess_beta * effective_window(), round_ends_at_, now);
    } else if (is_slow_start() && model_.is_full()) {
        window_ = effective_window();
        level_off(now);
    }
}

void Congestion::update_limits()
{
    if (stands_aside_)
        return;
    const double window =
        model_.is_draining() ? std::min(window_, model_.drain_window()) : effective_window();
    whole_window_ = std::max(static_cast<std::uint32_t>(window), 2U);
    if (pacing_trip_ == Duration{})
        return;
    // The pacer spreads a window out, but is not to hold it back, unless it is below two packets.
    const double gain = is_slow_start() ? 1.5 : window < tiny_window ? 1 : 1.25;
    pacing_rate_ = std::min(gain * window / Seconds(pacing_trip_).count(), policer_.rate());
    // A burst has to fit the bottleneck's queue, and the peer's port.
    const double fitting =
        std::min(pacing_rate_ * Seconds(deepest_queue_).count() / 2, peers_queue_ / 2);
    const double least =
        policer_.rate() == PolicerLimit::none ? first_window : 2 + pacing_rate_ * 200e-6;
    longest_burst_ = std::max(fitting, std::clamp(window, 1.0, least));
}

} // namespace weft::net
