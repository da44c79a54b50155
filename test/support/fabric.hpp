// SPDX-License-Identifier: BSD-3-Clause
// Datagram ports joined by a seeded network in memory, on a clock that the test moves.
#pragma once

#include "reliable/port.hpp"
#include "support/conditions.hpp"
#include "wire/packet.hpp"

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

namespace weft::test {

struct Datagram {
    Address from;
    Address to;
    std::vector<std::byte> bytes;
    reliable::Arrival::Kind kind = reliable::Arrival::Kind::datagram;
    std::uint16_t fits = 0;

    wire::PacketType type() const { return static_cast<wire::PacketType>(bytes.at(0)); }
};

/// Its addresses are an IP and a port, with no host and no context. It outlives its ports.
class Fabric : public Clock, public Conditions {
public:
    explicit Fabric(std::uint64_t seed) : random_(seed) {}

    Instant now() const override { return now_; }

    std::unique_ptr<reliable::Port> open_port(const Address &at, std::size_t mtu,
                                              bool detects_corruption);
    bool is_open(const Address &at) const { return arriving_.contains(at); }

    /// Past all faults.
    void inject(Datagram datagram, Duration after = {})
    {
        deliver(std::move(datagram), now_ + after);
    }
    /// Returns it to its sender as an ICMP error.
    void bounce(const Datagram &datagram, reliable::Arrival::Kind kind, std::uint16_t fits = 0);

    /// Sees every datagram that is sent, and drops it by returning false.
    std::function<bool(const Datagram &)> filter;

protected:
    bool happens(double chance) { return std::bernoulli_distribution(chance)(random_); }
    /// Of the first datagram that is still on its way, or Instant::max().
    Instant next_arrival() const;

    std::mt19937_64 random_;
    Instant now_{1s};
    Instant last_activity_ = now_; ///< When a port last sent or received.

private:
    class MemoryPort;

    void carry(Datagram datagram);
    void deliver(Datagram datagram, Instant at);

    std::map<Address, std::multimap<Instant, Datagram>> arriving_;
    std::map<Ip, Instant> busy_until_;
};

} // namespace weft::test
