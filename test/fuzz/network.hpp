// SPDX-License-Identifier: BSD-3-Clause
// Datagrams between two hosts, in memory. They wait there decrypted. Those for the victim are
// changed as an input says, and sealed when it reads them, so that they pass its checks.
#pragma once

#include "interceptor.hpp"
#include "link/driver.hpp"
#include "net/port.hpp"
#include "target.hpp"
#include "wire/packet.hpp"

#include <deque>

namespace weft::fuzz {

enum Party : std::uint8_t { victim, liar };

class Network {
public:
    static Ip ip_of(Party party) { return Ip::v4(0xc6120001 + party); }
    static constexpr std::uint16_t port = 7400;
    static constexpr const char *job_key = "key";

    /// It stands in for weft_udp0.
    std::unique_ptr<link::Device> device(Party party, bool encrypts, bool detects_corruption);

    /// Forgets all traffic, and takes the first sequence numbers and the MTU from `choice`.
    void begin(unsigned choice);

    void damage(Input &input);
    /// A packet of the liar's connection, with numbers near the true ones.
    void forge(Input &input);
    /// Loses, repeats, reorders, marks, resizes or readdresses.
    void mishandle(Input &input);
    void bounce(Input &input);
    /// In all the liar's joins and welcomes from now on.
    void falsify_offer(Input &input);
    /// What can be done without the job key: replays a sealed datagram, or changes one.
    void damage_sealed(Input &input);

    bool was_tampered_with = false;

private:
    class MemoryPort;
    class MemoryDevice;

    struct Datagram {
        std::vector<std::byte> bytes;
        net::Arrival arrival; ///< But for its bytes.
        bool is_sealed = false;
    };

    struct End {
        std::deque<Datagram> arriving;
        Datagram last_sent; ///< Decrypted.
        wire::PacketHeader last_header{};
        wire::Control last_control{};
        std::vector<Datagram> received; ///< Sealed.
        bool is_full = false;
    };

    void carry(Party from, Datagram datagram);
    Datagram &seal(Datagram &datagram);
    /// One that the victim is yet to read, or else the last one again.
    Datagram &choose(Input &input);

    std::array<End, 2> ends_;
    Interceptor interceptor_{JobKey(job_key)};
    GreetingMask liars_mask_;
    std::size_t mtu_ = net::max_datagram;
    std::uint64_t random_ = 0;
};

} // namespace weft::fuzz
