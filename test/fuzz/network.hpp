// SPDX-License-Identifier: BSD-3-Clause
// Datagrams between two hosts, in memory. Those for the victim are changed as an input says, and
// then given good checksums and proofs, so that they get to the code behind those.
#pragma once

#include "link/driver.hpp"
#include "reliable/port.hpp"
#include "target.hpp"
#include "wire/packet.hpp"

#include <deque>

namespace weft::fuzz {

enum Party : std::uint8_t { victim, liar };

class Network {
public:
    static Ip ip_of(Party party) { return Ip::v4(0xc6120001 + party); }
    static constexpr std::uint16_t port = 7400;

    /// It stands in for weft_udp0.
    std::unique_ptr<link::Device> device(Party party, bool detects_corruption);

    /// Forgets all traffic, and takes the first sequence numbers and the MTU from `choice`.
    void begin(unsigned choice);

    void damage(Input &input);
    /// A packet of the liar's connection, with numbers near the true ones.
    void forge(Input &input);
    /// Loses, repeats, reorders, resizes or readdresses.
    void mishandle(Input &input);
    void bounce(Input &input);
    /// In all the liar's greetings from now on.
    void falsify_offer(Input &input);

    bool was_tampered_with = false;

private:
    class MemoryPort;
    class MemoryDevice;

    struct Datagram {
        std::vector<std::byte> bytes;
        reliable::Arrival arrival; ///< But for its bytes.
    };

    struct End {
        std::deque<Datagram> arriving;
        Datagram last_sent;
        wire::PacketHeader last_header{};
        wire::Offer offer{}; ///< As it made it.
        bool is_full = false;
    };

    void carry(Party from, Datagram datagram);
    void prove_anew(Party from, MutableBytes datagram);
    /// One that the victim is yet to read, or else the last one again.
    Datagram &choose(Input &input);

    std::array<End, 2> ends_;
    std::array<std::byte, sizeof(wire::Offer)> offer_mask_{};
    JobKey key_;
    std::size_t mtu_ = reliable::max_datagram;
    std::uint64_t random_ = 0;
};

} // namespace weft::fuzz
