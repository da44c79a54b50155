// SPDX-License-Identifier: BSD-3-Clause
// A network and a virtual clock for real runtimes. The seed decides all that happens.
#pragma once

#include "runtime/address.hpp"
#include "support/conditions.hpp"

#include <weft/weft.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace weft::test {
class Fabric;
}

namespace weft::sim {

using namespace std::chrono_literals;

enum class HostNumber : std::uint16_t {};

struct PortOptions {
    std::size_t mtu = test::Conditions::full_datagram;
    std::optional<std::uint32_t> first_sequence = {};
    bool encrypts = true;
    std::uint32_t key_lifetime = 1 << 23;
};

/// One host's datagrams are lost for a while.
struct Partition {
    HostNumber host;
    Instant from;
    Instant until;
    bool inbound = true;
    bool outbound = true;
};

/// One link's datagrams are lost for a while.
struct Outage {
    unsigned link;
    Instant from;
    Instant until;
    bool upwards = true; ///< To a host of a higher number.
    bool downwards = true;
};

class Simulation {
    class Network;
    std::unique_ptr<Network> network_;

public:
    explicit Simulation(std::uint64_t seed);
    Simulation(const Simulation &) = delete;
    Simulation &operator=(const Simulation &) = delete;
    ~Simulation();

    /// In the range that is set aside for benchmarks, so no real host has it.
    static std::string ip(HostNumber host);
    /// Link 0 is the one that every host has.
    static Ip address(HostNumber host, unsigned link = 0);

    /// Takes over a runtime that has no worker yet, and the driver "sim" as its only link.
    void adopt(weft_runtime *runtime, const PortOptions &options);

    Instant now() const;
    /// Moves the clock on. Call it after each round of polls.
    void advance();

    /// Makes a call that waits, such as a close, and runs `poll` while it sleeps.
    void wait_beside(const std::function<void()> &call, const std::function<void()> &poll);

    /// Adds to the trace, which has every datagram and its time.
    void trace(std::uint64_t event);
    std::uint64_t trace_hash() const { return trace_hash_; }

    test::Conditions &conditions;
    test::Fabric &fabric;
    double stragglers = 0; ///< The chance that a datagram comes again, up to 50 ms later.
    bool bounces = true;   ///< Whether a closed port answers with ICMP.
    std::vector<Partition> partitions;
    std::vector<Outage> outages;
    Duration grain = 5us; ///< The time between polls while anything is happening.

private:
    void let_others_run();

    std::function<void()> poll_others_;
    std::exception_ptr failure_beside_;
    std::uint64_t trace_hash_ = 0;
};

} // namespace weft::sim
