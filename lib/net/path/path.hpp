// SPDX-License-Identifier: BSD-3-Clause
// One way to a peer: a pair of addresses, with its own packet numbers, round trip, congestion
// window, pacing and MTU. The data that it carries is numbered by the connection.
#pragma once

#include "net/crypto/replay_window.hpp"
#include "net/path/loss_recovery.hpp"
#include "net/path/pacer.hpp"
#include "net/path/path_mtu.hpp"

namespace weft::net {

/// What has come on a path, and what the peer is yet to be told of it.
struct Arrivals {
    ReplayWindow<wire::ack_bits> numbers;
    std::uint16_t marks = 0;
    std::uint32_t unacknowledged = 0;
    std::uint32_t longest_probe = 0; ///< Of those not answered yet.
    std::uint8_t overflow_acks = 0;  ///< How many more acks are to say that our port overflowed.
    bool ack_now = false;
    Instant ack_at = Instant::max();
    Instant data_at = Instant::min();

    void on_acknowledged()
    {
        unacknowledged = longest_probe = 0;
        ack_now = false;
        ack_at = Instant::max();
    }
};

/// When the transmitter has to act, and what holds it up.
struct SendTimers {
    Instant resume_at = Instant::max();
    Instant loss_at = Instant::max();
    Instant probe_at = Instant::max();
    Instant check_at = Instant::max(); ///< For a new path. Later checks are left to its reviews.
    unsigned probes = 0;               ///< Tail probes that have gone unanswered.
    bool was_refused = false;          ///< The port took none of the last batch.
    bool is_port_full = false;         ///< In this poll.
};

enum class PathState : std::uint8_t {
    probing, ///< It has never answered.
    up,
    suspect, ///< It has stopped answering, or loses too much, while another path does well.
    down,    ///< It has stayed so, and the user has been warned.
    unused,  ///< A stream that is no longer needed. It keeps its packet numbers.
};

/// What PathMonitor knows of a path.
struct Health {
    PathState state = PathState::probing;
    bool is_closed = false;       ///< The network says that nothing listens at its end.
    std::uint8_t misses = 0;      ///< Checks in a row that it left unanswered, unlike other paths.
    std::uint8_t checks = 0;      ///< Since its state last changed. It stops at the most.
    std::uint8_t echoes_owed = 0; ///< Before it may come up again.
    std::uint8_t silent_rounds = 0; ///< Of reviews, while it owed an answer.
    std::uint64_t asked = 0;        ///< The number of the last packet that calls for an answer.
    std::uint64_t answered = 0;     ///< The highest that had arrived by the last review.
    Instant since;                  ///< Of its state.
    Instant answered_at;
    Instant checked_at;
    Instant doubted_at; ///< When its acks became overdue, if that is after `answered_at`.
};

/// A new address that the peer's packets have come from. It is yet to answer.
struct Move {
    FourTuple to;
    Instant checked_at;
};

struct Path {
    Path(std::uint8_t number, const FourTuple &addresses, SendQueue &queue)
        : id(number), tuple(addresses), recovery(queue)
    {
    }

    bool is_up() const { return health.state == PathState::up; }
    /// Whether it is known to lead to the peer, and may still do so.
    bool is_live() const { return is_up() || health.state == PathState::suspect; }
    /// Whether it can send nothing now.
    bool is_blocked(Instant now) const
    {
        return timers.is_port_full ||
               (timers.resume_at != Instant::max() && now < timers.resume_at) ||
               recovery.room() == 0;
    }
    Instant deadline() const
    {
        return std::min(
            {arrivals.ack_at, timers.resume_at, timers.loss_at, timers.probe_at, timers.check_at});
    }

    /// Once the peer has described its end.
    void start(std::size_t peers_max_datagram, std::uint32_t queue_depth, Instant now)
    {
        peers_queue = queue_depth;
        mtu = {};
        mtu.start(is_stream ? net::max_datagram
                            : std::min<std::size_t>(max_datagram, peers_max_datagram));
        if (is_stream)
            mtu.skip_search();
        restart_congestion(now);
    }
    void restart_congestion(Instant now)
    {
        recovery.congestion = {};
        recovery.congestion.start(peers_queue, now);
        recovery.delay = {};
        if (is_stream)
            recovery.congestion.stand_aside();
    }
    void give_back()
    {
        recovery.give_back();
        timers = {};
    }

    const std::uint8_t id;
    bool is_stream = false;
    bool is_pinned = false;  ///< Its local address chooses the route, as in Port::other_routes.
    bool may_spread = false; ///< Over several source ports.
    std::uint16_t max_datagram = 0; ///< On this side's first hop.
    std::uint32_t peers_queue = 0;
    FourTuple tuple;
    Arrivals arrivals;
    SendTimers timers;
    Health health;
    LossRecovery recovery;
    Pacer pacer;
    PathMtu mtu;
    /// Until then it takes only what a much faster path has no room for.
    Instant rests_until;
    unsigned rests = 0;
    /// The newest key that it has sealed with, and the first packet that had it.
    std::uint64_t key_epoch = 0;
    std::uint64_t key_from = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    std::optional<Move> move;
    std::uint8_t moves = 0;                     ///< For PathCheck::move.
    std::optional<wire::Tag> peers_reset_token; ///< Empty until the peer has been heard there.
};

} // namespace weft::net
