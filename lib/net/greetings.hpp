// SPDX-License-Identifier: BSD-3-Clause
// Builds and checks the datagrams of the handshake, and words its refusals.
#pragma once

#include "net/connection.hpp"

namespace weft::net {

class Greetings {
public:
    Greetings(LinkState &link, const link::Setup &setup);

    /// Fills in this side's worker and port, and the MAC unless the link has no key.
    std::vector<std::byte> build(wire::Greeting greeting, Bytes noise_message = {}) const;
    /// Whether it was made with the job key.
    bool is_authentic(const wire::Greeting &greeting, Bytes datagram) const;
    /// Binds the Noise handshake to the wire version, and to what a join says in the clear.
    static std::vector<std::byte> prologue_of(const wire::Greeting &join);

    /// For a connection whose packets are to use `tuple`.
    wire::Offer offer(const Connection::Origin &origin, const FourTuple &tuple);
    /// Whether the two sides have a link in common.
    bool suits(const wire::Offer &peer) const;
    PacketProtection::Mode protection_with(const wire::Offer &peer) const;
    std::string explain(wire::Refusal why, const wire::Greeting &peers) const;

private:
    LinkState &link_;
    std::uint32_t features_ = 0;
};

} // namespace weft::net
