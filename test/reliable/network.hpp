// SPDX-License-Identifier: BSD-3-Clause
// Real links joined by a seeded network in memory, on a clock that the test moves.
#pragma once

#include "reliable/host.hpp"
#include "support/test.hpp"
#include "wire/packet.hpp"

#include <list>
#include <map>
#include <random>
#include <vector>

namespace weft::test {

using namespace std::chrono_literals;

struct Datagram {
    Address from;
    Address to;
    std::vector<std::byte> bytes;
    reliable::Arrival::Kind kind = reliable::Arrival::Kind::datagram;
    std::uint16_t fits = 0;

    wire::PacketType type() const { return static_cast<wire::PacketType>(bytes.at(0)); }
};

struct HostOptions {
    Settings settings = {};
    reliable::Options link = {};
    std::size_t mtu = 1472;
    bool detects_corruption = true;
};

class Network final : public Clock {
public:
    explicit Network(std::uint64_t variant = 0) : random_(seed() + variant) {}

    /// The hosts say goodbye, and what the filter refers to may be gone by now.
    ~Network() override { ports_full = true; }

    Instant now() const override { return now_; }

    static Address address(std::uint32_t number)
    {
        return {.host = {}, .ip = Ip::v4(0x0a000000 + number), .port = 7400};
    }
    Host &add(std::uint32_t number, HostOptions options = {});
    /// As SIGKILL does: its peers are told nothing.
    void kill(Host &host);
    /// Connects the two and lets the path's MTU be found. Returns both ends.
    std::pair<Stream &, Stream &> join(Host &connector, Host &listener);

    /// Moves the clock by `step` and polls every host, until `done` holds. It must within `limit`.
    void run_until(const std::function<bool()> &done, Duration limit = 2s,
                   std::source_location where = std::source_location::current());
    void run_for(Duration duration);

    /// Past all faults.
    void inject(Datagram datagram) { deliver(std::move(datagram), now_); }
    /// Returns it to its sender as an ICMP error.
    void bounce(const Datagram &datagram, reliable::Arrival::Kind kind, std::uint16_t fits = 0);

    Duration step = 10us;
    Duration delay = 20us;
    Duration jitter{};
    double loss = 0;
    double repeats = 0;
    double corruption = 0;
    bool ports_full = false;
    /// Sees every datagram that is sent, and drops it by returning false.
    std::function<bool(const Datagram &)> filter;

    /// In front of each host, if the time is not 0.
    struct Bottleneck {
        Duration per_full_datagram{};
        int queue = 0;
    } bottleneck;

private:
    class MemoryPort;
    struct Inlet {
        std::multimap<Instant, Datagram> arriving;
        Instant busy_until;
    };

    void carry(Datagram datagram);
    void deliver(Datagram datagram, Instant at);
    bool happens(double chance) { return std::bernoulli_distribution(chance)(random_); }

    std::mt19937_64 random_;
    Instant now_{1s};
    std::map<Ip, Inlet> inlets_;
    std::list<Host> hosts_;
};

} // namespace weft::test
