// SPDX-License-Identifier: BSD-3-Clause
// Seeded scenarios whose machines have several links, which fail while they connect, exchange
// messages and atomics, update keys and close.
#include "sim/scenario.hpp"
#include "sim/seeds.hpp"
#include "support/fabric.hpp"
#include "support/test.hpp"
#include "wire/address.hpp"

namespace weft::sim {
namespace {

using test::must;

class LinkedScenario : public Scenario {
public:
    explicit LinkedScenario(std::uint64_t seed)
        : Scenario(seed), links_(static_cast<unsigned>(between(2, 3)))
    {
        for (unsigned link = 1; link < links_; ++link) {
            // Packets on links of unlike delays overtake each other.
            test::Conditions conditions = simulation.conditions;
            conditions.delay = one_in(2) ? conditions.delay : 5us * (1 << between(0, 10));
            for (const Machine &machine : machines) {
                const Ip ip = Simulation::address(machine.host, link);
                simulation.fabric.second_ips[ip] = Simulation::address(machine.host);
                simulation.fabric.towards[ip] = conditions;
            }
        }
        for (Node *node : nodes)
            node->address = with_all_links(node->address, node->machine);
    }

    weft_address with_all_links(const weft_address &first, const Machine &machine) const
    {
        Address address = must(wire::decode(first));
        for (unsigned link = 1; link < links_; ++link)
            address.other_ips.add(Simulation::address(machine.host, link));
        return wire::encode(address);
    }

    /// One link at a time fails, each perhaps several times, and the last of them for good.
    void plan_outages(Instant until)
    {
        Instant at = simulation.now();
        const Duration span = until - at;
        for (std::size_t left = between(1, 8); left > 0; --left) {
            const Instant from = one_in(4) ? at : between(at, at + span / (1 << between(0, 8)));
            at = left == 1 ? Instant::max() : between(from, from + span / (1 << between(0, 6)));
            const std::size_t way = between(0, 3);
            simulation.outages.push_back(
                {static_cast<unsigned>(between(0, links_ - 1)), from, at, way != 0, way != 1});
        }
    }

private:
    unsigned links_;
};

/// One machine adds 1 to a counter on another, again and again.
class Adder {
public:
    Adder(LinkedScenario &scenario, Machine &from, Machine &to)
        : scenario_(scenario), results_(scenario.between(1, 300), UINT64_MAX),
          source_(must(from.runtime.open_endpoint({.worker = &from.worker.value()}))),
          target_(must(to.runtime.open_endpoint({.worker = &to.worker.value()}))),
          region_(must(
              target_.open_region(std::span(&counter_, 1), {.flags = WEFT_READ | WEFT_WRITE}))),
          peer_(must(from.runtime.add_peer(scenario.with_all_links(target_.address(), to))))
    {
    }

    /// True once all have completed.
    bool advance()
    {
        static constexpr std::uint64_t one = 1;
        if (posted_ < results_.size() && scenario_.one_in(4)) {
            const Posted posted =
                source_.atomic<std::uint64_t>({peer_, region_.key()}, WEFT_OP_SUM,
                                              {.operand = &one, .result = &results_[posted_]});
            CHECK(posted || posted.status == WEFT_AGAIN);
            posted_ += posted ? 1U : 0U;
        }
        Completion room[16];
        for (const Completion &completion : source_.poll(room)) {
            CHECK_EQ(completion.status, WEFT_OK);
            ++completed_;
        }
        return completed_ == results_.size();
    }

    /// Each was applied once, and in order.
    void check_and_close()
    {
        CHECK_EQ(counter_, results_.size());
        for (std::size_t at = 0; at < results_.size(); ++at)
            CHECK_EQ(results_[at], at);
        Result<> closed = region_.close();
        for (Endpoint *endpoint : {&source_, &target_})
            scenario_.beside([&] { closed = closed ? endpoint->close() : closed; });
        must(closed);
    }

private:
    LinkedScenario &scenario_;
    std::uint64_t counter_ = 0;
    std::vector<std::uint64_t> results_;
    Endpoint source_;
    Endpoint target_;
    Region region_;
    Peer peer_;
    std::size_t posted_ = 0;
    std::size_t completed_ = 0;
};

TEST(nothing_is_lost_doubled_or_reordered_when_links_fail)
{
    for_each_seed(200, [](std::uint64_t seed) {
        LinkedScenario scenario(seed);
        // The outages may fall into the traffic, or reach on into the closes.
        const Instant due = scenario.plan_traffic();
        scenario.plan_outages(due +
                              2 * static_cast<int>(scenario.between(0, 8)) *
                                  scenario.simulation.conditions.delay +
                              (scenario.one_in(4) ? 200ms : 0ms));
        if (!scenario.one_in(3)) {
            Adder adder(scenario, scenario.machines.front(), scenario.machines.back());
            scenario.run_until([&] { return adder.advance(); });
            adder.check_and_close();
            scenario.plan_traffic();
        }
        scenario.close_all();
    });
}

} // namespace
} // namespace weft::sim
