// SPDX-License-Identifier: BSD-3-Clause
// Datagram ports joined by a seeded network in memory, on a clock that the test moves.
#pragma once

#include "cross_traffic.hpp"
#include "net/port.hpp"
#include "support/conditions.hpp"
#include "wire/packet.hpp"

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <vector>

namespace weft::test {

struct Datagram {
    Address from;
    Address to;
    std::vector<std::byte> bytes;
    net::Arrival::Kind kind = net::Arrival::Kind::datagram;
    std::uint16_t fits = 0;
    bool is_ecn_capable = false;
    bool is_marked = false;

    wire::PacketType type() const { return static_cast<wire::PacketType>(bytes.at(0)); }

    /// Changes its leading header. A greeting gets a right checksum, as a forger would give it.
    template <typename Header>
    Datagram &edit(auto &&change)
    {
        auto header = wire::load_once<Header>(bytes.data());
        change(header);
        wire::Writer(bytes.data()).put(header);
        if constexpr (std::is_same_v<Header, wire::Greeting>)
            wire::Writer(&bytes[offsetof(wire::Greeting, checksum)])
                .put(wire::greeting_checksum(bytes));
        return *this;
    }
};

/// Its addresses are an IP and a port, with no host and no context. It outlives its ports.
class Fabric : public Clock, public Conditions {
public:
    explicit Fabric(std::uint64_t seed) : random_(seed) {}

    Instant now() const override { return now_; }
    Duration wall_time() const override { return now_.time_since_epoch() + epoch_offset; }

    std::unique_ptr<net::Port> open_port(const Address &at, std::size_t mtu,
                                         bool detects_corruption);
    bool is_open(const Address &at) const { return arriving_.contains(owner_of(at).value_or(at)); }

    /// Past all faults.
    void inject(Datagram datagram, Duration after = {})
    {
        deliver(std::move(datagram), now_ + after);
    }
    /// Returns it to its sender as an ICMP error.
    void bounce(const Datagram &datagram, net::Arrival::Kind kind, std::uint16_t fits = 0);

    /// Sees every datagram that is sent, and drops it by returning false.
    std::function<bool(const Datagram &)> filter;

    /// A model TCP flow to that IP, through its bottleneck. It lasts as the fabric does.
    const CrossTraffic &add_cross_traffic(const Ip &to)
    {
        shared_queues_.insert(&bottlenecks_[to]);
        return bottlenecks_[to].cross.emplace_back(now_);
    }

    /// Further addresses of hosts, each with the host's first. Each is an interface, and a host
    /// sends from the one that has the same first three bytes as the destination, if it has one.
    std::map<Ip, Ip> second_ips;
    /// What holds on the way to an IP, in place of the fabric's own conditions.
    std::map<Ip, Conditions> towards;
    /// IPs that lie behind the bottleneck of another.
    std::map<Ip, Ip> shares_bottleneck;
    /// Limits each source port's datagrams to an IP, ahead of its bottleneck, if the time is not 0.
    Bottleneck flow_cap;
    Duration epoch_offset = std::chrono::hours(500'000); ///< Of wall_time().
    /// Addresses that a host claims, although they lead elsewhere.
    std::multimap<Ip, Ip> false_claims;
    /// For each port behind a NAT, its address outside. Only that one leads there.
    std::map<Address, Address> nat;
    /// A port drops datagrams that find this many waiting in it.
    std::size_t port_queue = 1024;

protected:
    bool happens(double chance) { return std::bernoulli_distribution(chance)(random_); }
    /// Of the first datagram that is still on its way, or Instant::max().
    Instant next_arrival() const;
    /// Call it whenever the clock has moved.
    void run_cross_traffic();

    std::mt19937_64 random_;
    Instant now_{1s};
    Instant last_activity_ = now_; ///< When a port last sent or received.

private:
    class MemoryPort;

    struct Queue {
        Instant busy_until;
        Instant policed_until;
        std::list<CrossTraffic> cross;
    };

    /// False if it is dropped. Otherwise it leaves at `busy_until`.
    static bool enqueue(const Bottleneck &narrow, const Policer &police, Queue &queue, Instant at,
                        std::size_t length);
    /// The port that the address leads to.
    std::optional<Address> owner_of(Address address) const;
    void carry(Datagram datagram);
    void deliver(Datagram datagram, Instant at);

    std::map<Address, std::multimap<Instant, Datagram>> arriving_;
    std::map<Ip, Queue> bottlenecks_;
    std::set<Queue *> shared_queues_;
    std::map<std::pair<Address, Ip>, Queue> flows_;
};

} // namespace weft::test
