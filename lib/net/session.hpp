// SPDX-License-Identifier: BSD-3-Clause
// What the parts of one connection share.
#pragma once

#include "net/crypto/packet_protection.hpp"
#include "net/link_state.hpp"
#include "net/path/path_set.hpp"
#include "net/receive_window.hpp"

namespace weft::net {

struct Session {
    Session(LinkState &of, link::Channel &channel, wire::ConnectionId id, const FourTuple &tuple,
            std::uint32_t first_sequence)
        : link(of), own(id), queue(of.buffers, first_sequence),
          window(of.buffers, of.inbox, channel), paths(tuple, queue)
    {
    }

    /// Gives the path these addresses, and what follows from them.
    void point(Path &path, const FourTuple &to) const
    {
        path.tuple = to;
        path.tuple.ecn = true;
        path.is_stream = link.ports.of(to).traits.is_stream;
        path.may_spread = !path.is_stream && !link.ports.is_own(to.remote);
    }

    LinkState &link;
    const wire::ConnectionId own;
    wire::ConnectionId peer{};
    bool has_joined = false; ///< It sent the join that counted, so it is the side that opens paths.
    PacketProtection protection;
    SendQueue queue;
    ReceiveWindow window;
    PathSet paths;
};

} // namespace weft::net
