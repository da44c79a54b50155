// SPDX-License-Identifier: BSD-3-Clause
// Sizes that one machine cannot run in real time.
#include "sim/cluster.hpp"
#include "support/test.hpp"

#include <cstdio>

namespace weft::sim {
namespace {

struct Incast {
    std::size_t length;
    int queue;
    double loss = 0;
    double least_share = 0.4; ///< What the slowest sender must get; 1 is an even share.
};

void check_incast(const Incast &incast)
{
    constexpr std::size_t senders = 64;
    constexpr Duration per_datagram = 5us;
    constexpr Duration measured = 400ms;
    // Together far more than the queue holds, so that only congestion control can share it out.
    constexpr std::size_t backlog = 256 << 10;

    Cluster cluster(test::seed());
    Simulation &simulation = cluster.simulation;
    simulation.grain = 10us;
    simulation.conditions.delay = 50us;
    simulation.conditions.loss = incast.loss;
    simulation.conditions.bottleneck = {per_datagram, incast.queue};
    Node &receiver = cluster.add({}).nodes.front();
    std::map<const Node *, std::size_t> arrived;
    const auto send_next = [&](Node &from) {
        cluster.traffic.add({.from = &from, .to = &receiver, .length = incast.length});
    };
    cluster.traffic.on_arrival = [&](const Message &message) {
        arrived[message.from] += message.length;
        send_next(*message.from);
    };
    while (cluster.nodes.size() <= senders) {
        Node &sender = cluster.add({}).nodes.front();
        for (std::size_t planned = 0; planned < backlog; planned += incast.length)
            send_next(sender);
    }

    cluster.run_to(simulation.now() + 100ms);
    arrived.clear();
    cluster.run_to(simulation.now() + measured);
    CHECK_EQ(arrived.size(), senders);

    double total = 0;
    double least = std::numeric_limits<double>::max();
    for (const auto &[sender, bytes] : arrived) {
        total += static_cast<double>(bytes);
        least = std::min(least, static_cast<double>(bytes));
    }
    // Headers and repeats count as waste.
    const double use = total / (test::Conditions::full_datagram * (measured / per_datagram));
    const double least_share = least * senders / total;
    std::printf("\n    %zu-byte messages, a queue of %d, %.0f%% loss: payload fills %.1f%% of the "
                "bottleneck; the slowest sender has %.0f%% of an even share ",
                incast.length, incast.queue, incast.loss * 100, use * 100, least_share * 100);
    CHECK(use >= 0.8);
    CHECK(least_share >= incast.least_share);

    cluster.traffic.on_arrival = [](const Message &) {};
    cluster.finish_traffic();
}

TEST(sixty_four_senders_fill_a_bottleneck_and_none_starves)
{
    check_incast({.length = 1000, .queue = 256});
    check_incast({.length = 64 << 10, .queue = 1000});
    check_incast({.length = 64 << 10, .queue = 256, .loss = 0.01});
    // With two places in the queue for each sender, shares are rougher.
    check_incast({.length = 16 << 10, .queue = 128, .least_share = 0.1});
}

TEST(a_thousand_peers_talk_to_one_endpoint_and_to_each_other)
{
    // A worker takes up to four of EAL's 2560 memzones.
    constexpr std::size_t peers = 1000;
    constexpr std::size_t peers_per_worker = 2;

    Cluster cluster(test::seed());
    Simulation &simulation = cluster.simulation;
    simulation.grain = 50us;
    simulation.conditions.jitter = 50us;
    simulation.conditions.loss = 0.01;
    simulation.conditions.repeats = 0.01;
    simulation.conditions.bottleneck = {1us, 500};
    Node &hub = cluster.add({.engine = ",budget=4M"}).nodes.front();
    while (cluster.nodes.size() <= peers)
        cluster.add({}, peers_per_worker);

    // Half of the peers find the hub's receives posted, and half have to wait for them.
    const Instant start = simulation.now();
    for (std::size_t at = 1; at <= peers; ++at) {
        Node *peer = cluster.nodes[at];
        Node *distant = cluster.nodes[1 + at * 7 % peers];
        const Instant recv_at = at % 2 == 0 ? start : start + 30ms;
        for (const std::size_t length : {8U, 5000U, 66'000U}) {
            cluster.traffic.add({.from = peer, .to = &hub, .length = length, .recv_at = recv_at});
            cluster.traffic.add({.from = &hub, .to = peer, .length = length});
        }
        cluster.traffic.add({.from = peer, .to = distant, .length = 2000});
    }
    cluster.finish_traffic();
    std::printf("\n    %zu peers were done after %s ", peers,
                to_string(simulation.now() - start).c_str());
    test::must(cluster.close(hub));
}

} // namespace
} // namespace weft::sim
