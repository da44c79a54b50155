// SPDX-License-Identifier: BSD-3-Clause
// How a reliable connected channel recovers when a queue pair fails, as one does in an outage. Both
// sides take the same steps:
//
//   draining  It stops its copies, and takes the packets that the card had acknowledged.
//   reset     It has reset the packets' queue pair, and said `restart` with its count of packets.
//   joined    It has heard the peer's `restart`, connected again, and said `joined`.
//   running   It has heard the peer's `joined`, and sent the packets that the peer lacks.
#include "common/rdma/rc_channel.hpp"

namespace weft::rdma {

// A queue pair that fails late in a restart fails its next work too, and that begins another.
void RcChannel::on_error(std::string_view what)
{
    if (phase_ == Phase::running && on_unreachable(what))
        begin_restart();
}

void RcChannel::begin_restart()
{
    phase_ = Phase::draining;
    transport_.drain(*packets_);
    interrupt_copies();
}

void RcChannel::on_drained()
{
    if (!transport_.reset(*packets_))
        return on_broken("it cannot reset a queue pair");
    phase_ = Phase::reset;
    send_notice(wire::Notice::restart, wire::Restart{received_, packets_->first_sequence, 0});
    continue_restart();
}

bool RcChannel::on_peer_restart(const wire::Restart &restart)
{
    if (peer_phase_ != Phase::running || restart.received < completed_ ||
        restart.received > posted())
        return false;
    if (phase_ == Phase::running)
        begin_restart();
    peer_phase_ = Phase::reset;
    peer_.secret = restart.secret;
    // The peer repeats its interrupted writes in packets, and no old one may land after those.
    retire(service_);
    complete_packets(static_cast<std::uint32_t>(restart.received - completed_));
    continue_restart();
    return true;
}

void RcChannel::continue_restart() noexcept
{
    if (phase_ != Phase::reset || peer_phase_ == Phase::running || state() >= State::declined)
        return;
    // On RoCE the kernel resolves the peer's address now, which fails while the fabric is cut.
    if (transport_.connect(*packets_, peer_) != 0) {
        on_unreachable("no route to it");
        return;
    }
    phase_ = Phase::joined;
    send_notice(wire::Notice::joined);
    finish_restart();
}

bool RcChannel::on_peer_rejoined()
{
    if (peer_phase_ != Phase::reset)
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
    abilities_ = transport_.address_of(*packets_).capabilities & peer_.capabilities;
    post_packets_again();
    post_pieces();
}

} // namespace weft::rdma
