// SPDX-License-Identifier: BSD-3-Clause
// How a reliable connected channel recovers when a queue pair fails, as one does in an outage. Both
// sides take the same steps:
//
//   draining  It stops its copies, and takes the packets that the card had acknowledged.
//   reset     It has reset the packets' queue pair, and said `restart` with its count of packets.
//   joined    It has heard the peer's `restart`, connected again, and said `rejoined`.
//   running   It has heard the peer's `rejoined`, and sent the packets that the peer lacks.
//
// A side may also be parked between the first two, and may go back to that from the next two. So
// each `restart` replaces the one before, and `rejoined` says which one it answers.
#include "common/rdma/rc_channel.hpp"

namespace weft::rdma {

// A queue pair that fails late in a restart fails its next work too, and that begins another.
void RcChannel::on_error(std::string_view what)
{
    if (phase_ == Phase::running && on_unreachable(what))
        begin_restart();
}

bool RcChannel::on_qp_notice(wire::Notice type, wire::Reader body)
{
    switch (type) {
    case wire::Notice::restart: {
        const auto restart = body.get<wire::Restart>();
        return body.ok() && on_peer_restart(restart);
    }
    case wire::Notice::rejoined: {
        const auto restarts_heard = body.get<std::uint32_t>();
        return body.ok() && on_peer_rejoined(restarts_heard);
    }
    case wire::Notice::rest:
        heard_rest_ |= phase_ == Phase::running;
        continue_stopping();
        return true;
    default: {
        const auto peer = body.get<wire::QueueAddress>();
        return body.ok() && on_lane_notice(type, peer);
    }
    }
}

void RcChannel::begin_restart()
{
    // The peer may have begun to send, and then its address is spent.
    if (phase_ == Phase::joined)
        peer_phase_ = Phase::running;
    phase_ = Phase::draining;
    transport_.drain(*packets_);
    interrupt_copies();
}

void RcChannel::on_drained()
{
    const bool peer_parks = std::exchange(heard_rest_, false) || peer_phase_ == Phase::parked;
    if (is_to_park_ || (peer_parks && !has_work()))
        return finish_parking();
    if (!first_rail().reset(*packets_))
        return on_broken("it cannot reset a queue pair");
    phase_ = Phase::reset;
    say_restart();
    continue_restart();
}

void RcChannel::say_restart()
{
    if (peer_phase_ == Phase::joined)
        peer_phase_ = Phase::reset;
    packets_->draw_first_sequence();
    const wire::QueueAddress own = first_rail().address_of(*packets_);
    ++restarts_said_;
    send_notice(wire::Notice::restart, wire::Restart{received_, own.secret, own.queue});
}

bool RcChannel::on_peer_restart(const wire::Restart &restart)
{
    if (restart.received < completed_ || restart.received > posted())
        return false;
    if (phase_ == Phase::running) {
        begin_restart();
    } else if (phase_ == Phase::joined) {
        // Neither side has sent anything, so there is nothing to drain.
        phase_ = Phase::reset;
        if (!first_rail().reset(*packets_))
            on_broken("it cannot reset a queue pair");
    } else if (peer_phase_ == Phase::joined) {
        say_restart(); // The peer takes the address that it had joined for spent.
    }
    if (state() >= State::declined)
        return true;
    ++restarts_heard_;
    peer_phase_ = restart.queue == 0 ? Phase::parked : Phase::reset;
    peer_.queue = restart.queue;
    peer_.secret = restart.secret;
    // The peer repeats its interrupted writes in packets, and no old one may land after those.
    stop_serving();
    complete_packets(static_cast<std::uint32_t>(restart.received - completed_));
    review_turn();
    continue_restart();
    return true;
}

void RcChannel::continue_restart() noexcept
{
    if (phase_ != Phase::reset || peer_phase_ < Phase::reset || state() >= State::declined)
        return;
    // On RoCE the kernel resolves the peer's address now, which fails while the fabric is cut.
    if (first_rail().connect(*packets_, peer_) != 0) {
        on_unreachable("no route to it");
        return;
    }
    phase_ = Phase::joined;
    send_notice(wire::Notice::rejoined, restarts_heard_);
    finish_restart();
}

bool RcChannel::on_peer_rejoined(std::uint32_t restarts_heard)
{
    if (restarts_heard != restarts_said_ || phase_ == Phase::draining)
        return true; // It is for a queue pair that has gone.
    if (phase_ < Phase::reset || peer_phase_ != Phase::reset)
        return false;
    peer_phase_ = Phase::joined;
    finish_restart();
    return true;
}

void RcChannel::finish_restart()
{
    if (phase_ != Phase::joined || peer_phase_ != Phase::joined)
        return;
    phase_ = peer_phase_ = Phase::running;
    // Copies may have been given up because the outage left no route for their queue pair.
    use_first_rail_again();
    post_packets_again();
    post_pieces();
}

} // namespace weft::rdma
