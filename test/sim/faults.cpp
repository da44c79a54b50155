// SPDX-License-Identifier: BSD-3-Clause
// Seeded scenarios. Traffic checks each message and each completion as it comes.
#include "sim/scenario.hpp"
#include "sim/seeds.hpp"
#include "support/test.hpp"

#include <weft/telemetry.hpp>

#include <set>

namespace weft::sim {
namespace {

/// Returns the hash of its trace.
std::uint64_t exchange_and_close(std::uint64_t seed)
{
    Scenario scenario(seed);
    scenario.plan_traffic();
    scenario.close_all();
    return scenario.simulation.trace_hash();
}

/// Has both sides of every pair that the partition parts wait for each other. Returns how many do.
std::size_t await_across(Scenario &scenario, Machine &cut_off, Instant start)
{
    std::size_t waiting = 0;
    for (Node &inside : cut_off.nodes)
        for (Node *outside : scenario.nodes)
            if (&outside->machine != &cut_off)
                for (const auto &[from, to] : {std::pair{&inside, outside}, {outside, &inside}}) {
                    scenario.traffic.add({.from = from,
                                          .to = to,
                                          .lane = Lane::unused,
                                          .send_at = Instant::max(),
                                          .recv_at = start});
                    ++waiting;
                }
    return waiting;
}

TEST(messages_arrive_once_in_order_and_intact) { for_each_seed(200, exchange_and_close); }

TEST(an_outage_shorter_than_the_timeout_does_no_harm)
{
    for_each_seed(100, [](std::uint64_t seed) {
        Scenario scenario(seed);
        for (int outages = 2; outages > 0; --outages) {
            const Instant now = scenario.simulation.now();
            const Instant start = scenario.between(now, scenario.plan_traffic());
            const Instant end = scenario.between(start, start + scenario.peer_timeout * 6 / 10);
            scenario.run_to(start);
            if (Machine &victim = scenario.pick(scenario.machines); scenario.one_in(4))
                victim.asleep_until = end;
            else if (scenario.one_in(4))
                scenario.simulation.conditions.ports_full = true;
            else
                scenario.partition(victim, start, end);
            scenario.run_to(end);
            scenario.simulation.conditions.ports_full = false;
            scenario.run_to(end + scenario.peer_timeout / 2);
        }
        scenario.close_all();
    });
}

TEST(a_long_partition_ends_the_work_across_it_and_peers_meet_again)
{
    for_each_seed(100, [](std::uint64_t seed) {
        Scenario scenario(seed);
        Traffic &traffic = scenario.traffic;
        Machine &victim = scenario.pick(scenario.machines);
        const Instant now = scenario.simulation.now();
        const Instant all_due = scenario.plan_traffic(&victim);
        const Instant start = scenario.between(now, all_due);
        const std::size_t waiting = await_across(scenario, victim, scenario.between(now, start));
        scenario.partition(victim, start, Instant::max());

        scenario.run_to(start);
        std::size_t before_repair = SIZE_MAX;
        traffic.may_fail = [&](const Message &message) {
            return message.id < before_repair &&
                   (&message.from->machine == &victim) != (&message.to->machine == &victim);
        };
        // A send that was told to try again finds its connection gone, and begins another.
        scenario.run_to(all_due + 2 * scenario.peer_timeout + 2 * scenario.connect_timeout);
        const std::size_t failed_in_time = traffic.failures;
        scenario.finish_traffic(); // Between the others, a long and lossy path may take longer.
        CHECK(failed_in_time >= waiting && traffic.failures == failed_in_time);
        // A side may have accepted the other's last join after its own work had failed. It learns
        // that this connection is dead only by waiting on it.
        await_across(scenario, victim, scenario.simulation.now());
        scenario.finish_traffic();

        scenario.simulation.partitions.clear();
        before_repair = traffic.planned();
        for (Node *node : scenario.nodes) {
            traffic.add({.from = node, .to = &victim.nodes.front(), .length = 100});
            traffic.add({.from = &victim.nodes.back(), .to = node, .length = 100});
        }
        scenario.plan_traffic();
        scenario.close_all();
    });
}

TEST(a_close_amid_traffic_delivers_its_sends_and_ends_the_rest)
{
    for_each_seed(100, [](std::uint64_t seed) {
        Scenario scenario(seed);
        Node &leaver = *scenario.pick(scenario.nodes);
        const Instant now = scenario.simulation.now();
        scenario.run_to(scenario.between(now, scenario.plan_traffic(&leaver.machine)));
        scenario.traffic.may_fail = [&](const Message &message) {
            return message.to == &leaver || message.send.state == Operation::State::dropped ||
                   (message.from == &leaver && message.send.state == Operation::State::planned);
        };
        const Result<> closed = scenario.close(leaver);
        // What it sent to itself can no longer be received.
        if (!closed)
            CHECK_CONTAINS(test::must_fail(closed, WEFT_ERR_UNDELIVERED),
                           "to " + to_string(leaver.address) + " ");
        scenario.finish_traffic();
    });
}

TEST(a_seed_replays_identically_and_no_two_alike)
{
    std::set<std::uint64_t> hashes;
    for_each_seed(20, [&](std::uint64_t seed) {
        const std::uint64_t hash = exchange_and_close(seed);
        CHECK_EQ(exchange_and_close(seed), hash);
        CHECK(hashes.insert(hash).second);
    });
}

TEST(scenarios_use_every_protocol_between_machines)
{
    std::set<std::string> used;
    for (std::uint64_t seed = 0; seed < 10; ++seed) {
        Scenario scenario(seed);
        scenario.plan_traffic();
        scenario.finish_traffic();
        const Report links = test::must(
            Report::of(scenario.machines.front().nodes.front().endpoint, WEFT_TOPIC_LINKS));
        for (const Row &link : links)
            for (const char *protocol : {"sent_eager", "sent_segmented", "sent_granted"})
                if (link.text("driver") != "self" && link.value(protocol) != 0)
                    used.insert(protocol);
    }
    CHECK_EQ(used.size(), 3U);
}

} // namespace
} // namespace weft::sim
