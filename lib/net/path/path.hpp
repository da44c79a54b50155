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

struct Path {
    Path(const FourTuple &addresses, SendQueue &queue) : tuple(addresses), recovery(queue) {}

    FourTuple tuple;
    LossRecovery recovery;
    Pacer pacer;
    PathMtu mtu;
    Arrivals arrivals;
};

} // namespace weft::net
