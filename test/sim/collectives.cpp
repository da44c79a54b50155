// SPDX-License-Identifier: BSD-3-Clause
// Collectives on more members than one machine can run, with rounds and bytes counted.
#include "coll/plan.hpp"
#include "sim/machine.hpp"
#include "support/trial.hpp"

#include <cstdio>

namespace weft::sim {
namespace {

using test::Trial;

class Crowd {
public:
    /// A worker takes up to four of EAL's 2560 memzones, so large crowds share.
    explicit Crowd(std::size_t size, std::size_t per_machine = 1) : simulation(test::seed())
    {
        simulation.conditions.delay = 1ms;
        simulation.grain = 250us;
        while (machines_.size() * per_machine < size)
            for (Node &node :
                 machines_
                     .emplace_back(simulation, static_cast<HostNumber>(machines_.size()),
                                   RuntimeOptions{}, per_machine)
                     .nodes)
                nodes_.push_back(&node);
        for (Machine &machine : machines_) {
            std::vector<Peer> peers;
            peers.reserve(size);
            for (const Node *other : nodes_)
                peers.push_back(machine.nodes.front().peer(*other));
            for (Node &node : machine.nodes)
                groups_.push_back(test::must(Group::open(node.endpoint, peers)));
        }
    }

    ~Crowd()
    {
        // Closing would wait for peers that are no longer polled.
        groups_.clear();
        simulation.grain = 10s;
    }

    /// Returns how long it took, in delays of the network: its rounds.
    double run(const Trial::Shape &shape)
    {
        const Instant start = simulation.now();
        finish(shape, Trial::check);
        return std::chrono::duration<double>(simulation.now() - start) /
               simulation.conditions.delay;
    }

    void finish(const Trial::Shape &shape, void (*check)(const Runtime &, const Completion &))
    {
        const Instant limit = simulation.now() + 60s;
        trials_.clear();
        for (std::size_t rank = 0; rank < groups_.size() - absent; ++rank)
            CHECK(trials_.emplace_back(shape, rank, groups_.size()).post(groups_[rank]));
        for (std::size_t left = trials_.size(); left > 0; simulation.advance()) {
            CHECK(simulation.now() < limit);
            for (Completion room[8]; Machine & machine : machines_) {
                for (const Completion &done : machine.queue.value().poll(room)) {
                    check(machine.runtime, done);
                    --left;
                }
            }
        }
    }

    Simulation simulation;
    std::size_t absent = 0; ///< The last ranks post nothing.

private:
    std::deque<Trial> trials_;
    std::deque<Machine> machines_;
    std::vector<Node *> nodes_;
    std::vector<Group> groups_;
};

TEST(the_rounds_of_small_collectives_grow_as_log_n)
{
    for (const std::size_t size : {4U, 13U, 64U, 1024U}) {
        Crowd crowd(size, size > 64 ? 2 : 1);
        const auto depth = static_cast<double>(std::bit_width(size - 1));
        std::printf("\n    %zu members, rounds:", size);
        for (const weft_collective_kind kind : test::all_collectives) {
            const Trial::Shape shape = {kind, 1, size / 3};
            crowd.run(shape); // It connects.
            const double rounds = crowd.run(shape);
            std::printf(" %.1f", rounds);
            CHECK(rounds >= depth - 2);
            CHECK(rounds <= (kind <= WEFT_ALLREDUCE ? 1 : 2) * depth + 2);
        }
    }
}

TEST(a_member_that_falls_silent_fails_a_broadcast_on_all_the_others)
{
    Crowd crowd(37);
    crowd.run({WEFT_BARRIER});
    // It has talked to one member alone, and would only receive.
    crowd.simulation.partitions.push_back({HostNumber{36}, crowd.simulation.now(), Instant::max()});
    crowd.absent = 1;
    crowd.finish({WEFT_BROADCAST, 1}, [](const Runtime &runtime, const Completion &done) {
        CHECK_EQ(done.status, WEFT_ERR_PEER_GONE);
        CHECK_CONTAINS(runtime.explain(done), "lost rank 36 (" + Simulation::ip(HostNumber{36}));
    });
}

TEST(no_member_sends_more_of_large_data_than_it_must)
{
    for (const coll::Rank size : {3U, 8U, 13U, 100U}) {
        for (const weft_collective_kind kind : test::all_collectives) {
            // A reduction and a broadcast move their one block twice, in a part for each member.
            const bool is_cut = kind <= WEFT_ALLREDUCE;
            const std::size_t part = is_cut ? 4096 : 1024;
            for (const coll::Rank rank : {0U, 1U, size / 2, size - 1}) {
                Trial trial({kind, is_cut ? part * size : part, 1}, rank, size);
                coll::Plan plan;
                plan.make(test::must(coll::Call::check(trial.op(), {rank, size})), {rank, size});
                std::size_t sent = 0;
                for (const coll::Step &step : plan.steps)
                    sent += step.kind == coll::Step::Kind::send ? step.length : 0;
                CHECK(sent <= part * (is_cut ? 2 : 1) * (size - 1) * sizeof(std::uint32_t));
            }
        }
    }
}

} // namespace
} // namespace weft::sim
