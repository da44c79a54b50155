// SPDX-License-Identifier: BSD-3-Clause
// Checks and decrypts a connection's packets. Bulk data goes straight to the user's buffer, if the
// engine knows where it belongs.
#pragma once

#include "net/crypto/packet_protection.hpp"
#include "net/link_state.hpp"
#include "net/receive_window.hpp"

namespace weft::net {

struct OpenedPacket {
    wire::Control control;
    Bytes payload; ///< It lasts until the next poll.
};

struct PacketOpener {
    /// Empty unless the packet is authentic.
    std::optional<OpenedPacket> open(const wire::PacketHeader &header, std::uint64_t number,
                                     Bytes datagram) const;

    LinkState &link;
    PacketProtection &protection;
    const ReceiveWindow &window;
    link::Channel *channel; ///< Null if nothing may be placed any more.
};

} // namespace weft::net
