// SPDX-License-Identifier: BSD-3-Clause
// How a reliable connected channel gives up its queue pairs and gets them back, as QpBudget tells
// it to. Both are restarts: it parks in the middle of one, and ends it when it has a turn again.
#include "common/rdma/rc_channel.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

namespace weft::rdma {

bool RcChannel::has_work() const
{
    return sealed_ != completed_ || cursor_ != nullptr || wants_room_ || !copies_.empty() ||
           has_pieces_on_card();
}

QpUser::Activity RcChannel::activity() const
{
    if (state() < State::probing || state() > State::open)
        return Activity::opening;
    if (is_to_park_)
        return phase_ == Phase::draining ? Activity::draining : Activity::stopping;
    if (phase_ == Phase::reset && peer_phase_ < Phase::reset)
        return Activity::unanswered;
    if (phase_ != Phase::running || !is_open() || has_work())
        return Activity::busy;
    const auto is_used = [](const Lanes &lanes) { return lanes.copying || lanes.service; };
    return std::ranges::any_of(lanes_, is_used) ? Activity::accessing : Activity::idle;
}

link::BlockReason RcChannel::block_reason() const
{
    if (is_open() && phase_ == Phase::parked)
        return {false, "a queue pair, which other peers have now", "active_peers"};
    return Channel::block_reason();
}

void RcChannel::review_turn() noexcept
{
    if (phase_ != Phase::parked)
        return;
    QpBudget &budget = transport_.budget();
    const bool is_answer = peer_phase_ == Phase::reset;
    if (!is_answer && !has_work()) {
        budget.release(*this);
        end_outage();
    } else if (budget.take_spare(*this)) {
        unpark();
    } else {
        budget.wait(*this, is_answer);
    }
}

void RcChannel::unpark() noexcept
{
    Result<> made = out_of_memory();
    if_memory_allows([&] { made = first_rail().unpark(*packets_); });
    if (!made) {
        QpBudget &budget = transport_.budget();
        budget.release(*this);
        if (budget.on_card_full() || on_unreachable(made.error().message))
            budget.wait(*this, peer_phase_ == Phase::reset);
        return;
    }
    phase_ = Phase::reset;
    wants_room_ = false;
    say_restart();
    continue_restart();
}

void RcChannel::park() noexcept
{
    const bool is_forced = std::exchange(is_to_park_, true);
    if (phase_ == Phase::reset)
        finish_parking();
    else if (phase_ == Phase::joined || (phase_ == Phase::running && is_forced))
        begin_restart();
    else
        continue_stopping();
}

// A write that is cut short is repeated, and so may be stored twice. So both sides' copies end
// first.
void RcChannel::continue_stopping()
{
    if ((!is_to_park_ && !heard_rest_) || phase_ != Phase::running || state() >= State::declined ||
        has_pieces_on_card())
        return;
    if (heard_rest_ || !is_serving())
        begin_restart();
    else if (!std::exchange(said_rest_, true))
        send_notice(wire::Notice::rest);
}

void RcChannel::finish_parking()
{
    stop_serving();
    first_rail().park(*packets_);
    transport_.budget().release(*this);
    phase_ = Phase::parked;
    is_to_park_ = said_rest_ = false;
    say_restart();
    review_turn();
}

} // namespace weft::rdma
