// SPDX-License-Identifier: BSD-3-Clause
// Stands between two hosts with their job key. It makes a Noise handshake of its own with each, so
// it can decrypt what one sends, and seal anything for the other.
#pragma once

#include "net/crypto/network_key.hpp"
#include "net/crypto/noise.hpp"

#include <map>

namespace weft::fuzz {

/// XORed into a join or a welcome, before its Noise message is made.
struct GreetingMask {
    std::array<std::byte, sizeof(wire::Offer)> offer{};
    std::array<std::byte, sizeof(wire::Greeting)> greeting{};
};

/// Where the Control of a packet with that header starts.
std::size_t control_offset(const wire::PacketHeader &header);
/// Does nothing unless it is a greeting. It needs no key.
void mend_greeting_checksum(MutableBytes datagram);

class Interceptor {
public:
    explicit Interceptor(const JobKey &job_key) : keys_(job_key) {}

    /// Forgets all connections.
    void begin();
    /// Decrypts a datagram in place, or gives it the Noise message that its receiver is to see.
    /// False if the keys are not known.
    bool open(MutableBytes datagram, const GreetingMask &mask);
    /// Gives any bytes the encryption, checksum and MAC that their header asks for.
    void seal(MutableBytes datagram);

private:
    /// The keys of one direction of a connection, by epoch.
    class KeyChain {
    public:
        explicit KeyChain(const net::Key &first = {}) : keys_{first} {}
        /// The key whose epoch ends with these eight bits, and is nearest to the newest so far.
        const net::Key &near(unsigned epoch);

    private:
        std::vector<net::Key> keys_;
    };

    struct Direction {
        KeyChain opening;
        KeyChain sealing;
    };

    struct Handshake {
        net::Noise as_responder;
        net::Noise as_initiator;
        wire::Offer offer;              ///< As the responder is told it.
        std::vector<std::byte> message; ///< The same for each repeat of the join.
    };

    bool relay_join(MutableBytes datagram, const GreetingMask &mask);
    bool relay_welcome(MutableBytes datagram, const GreetingMask &mask);
    bool open_packet(MutableBytes datagram);
    bool open_unconnected(MutableBytes datagram);
    void seal_greeting(MutableBytes datagram) const;
    void seal_packet(wire::PacketHeader header, MutableBytes datagram);
    void seal_unconnected(MutableBytes datagram);

    net::DerivedKeys keys_;
    net::Cipher cipher_;
    std::map<wire::ConnectionId, Handshake> handshakes_; ///< By the initiator's true id.
    std::map<wire::ConnectionId, Direction> directions_; ///< By PacketHeader::connection.
    std::uint64_t scenes_ = 0;
};

} // namespace weft::fuzz
