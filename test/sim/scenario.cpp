// SPDX-License-Identifier: BSD-3-Clause
#include "sim/scenario.hpp"

#include "runtime/text.hpp"
#include "support/fabric.hpp"

namespace weft::sim {

// Each statement draws once, or in a braced list: a call's arguments have no fixed order, and
// another compiler must replay a seed too.

Scenario::Scenario(std::uint64_t seed) : Cluster(seed), random_(~seed)
{
    peer_timeout = one_of({500ms, 1000ms, 2000ms});
    draw_faults();
    for (std::size_t left = between(2, 5); left > 0; --left) {
        const RuntimeOptions options = draw_options();
        add(options, one_in(4) ? 2 : 1);
    }
    if (simulation.conditions.bottleneck.per_full_datagram >= 5us && one_in(4))
        simulation.fabric.add_cross_traffic(Simulation::address(pick(machines).host));
}

std::size_t Scenario::between(std::size_t least, std::size_t most)
{
    return least + random_() % (most - least + 1);
}

Instant Scenario::between(Instant earliest, Instant latest)
{
    return earliest + Duration(between(0, static_cast<std::size_t>((latest - earliest).count())));
}

void Scenario::draw_faults()
{
    simulation.conditions.delay =
        one_of({5us, 5us, 20us, 20us, 100us, 100us, 1000us, 1000us, 10'000us});
    simulation.conditions.jitter = one_of({0us, 0us, 10us, 100us, 1000us});
    simulation.conditions.loss = one_of({0.0, 0.001, 0.01, 0.05, 0.1});
    simulation.conditions.repeats = one_of({0.0, 0.01, 0.2});
    simulation.conditions.corruption = one_of({0.0, 0.0, 0.002, 0.03});
    simulation.stragglers = one_of({0.0, 0.005, 0.05});
    simulation.bounces = one_in(2);
    if (one_in(2))
        simulation.conditions.bottleneck = {one_of({1us, 5us, 12us}), one_of({12, 64, 500})};
    if (simulation.conditions.bottleneck.queue != 0 && one_in(3))
        simulation.conditions.bottleneck.marks_above = simulation.conditions.bottleneck.queue / 3;
    if (one_in(8))
        simulation.conditions.policer = {one_of({2us, 12us}), one_of({8, 100})};
    simulation.grain = one_of({5us, 10us, 50us});
}

RuntimeOptions Scenario::draw_options()
{
    RuntimeOptions options;
    options.engine =
        fmt::format(",linger=55s,peer_timeout={},connect_timeout={}{}", to_string(peer_timeout),
                    to_string(connect_timeout), one_of({"", ",budget=64K", ",budget=256K"}));
    options.link += one_of({"", "", ",eager=0", ",eager=200"});
    options.link += one_of({"", "", ",rendezvous=0", ",rendezvous=4K", ",rendezvous=1M"});
    options.link += one_of({"", ",grant=2K", ",grant=32K"});
    options.port.mtu = one_of<std::size_t>({544, 1200, 1472, 1472, 1472, 8972, 8972});
    if (!one_in(4))
        options.port.first_sequence = static_cast<std::uint32_t>(0 - between(1, 100));
    options.port.encrypts = !one_in(4);
    if (one_in(2))
        options.port.key_lifetime = one_of({16U, 500U});
    return options;
}

std::size_t Scenario::draw_length(std::size_t longest)
{
    if (one_in(6)) {
        const auto edge = one_of<std::size_t>({40, 200, 490, 1420, 4096, 8920, 64 << 10});
        return std::min(between(edge - 40, edge + 40), longest);
    }
    return between(0, longest >> between(0, 12));
}

Plan Scenario::draw_message(Node &from, Node &to, std::size_t longest)
{
    Plan plan{.from = &from, .to = &to, .length = draw_length(longest)};
    plan.room = one_in(12) ? between(0, plan.length) : plan.length + between(0, 9);
    plan.lane = one_of({Lane::untagged, Lane::first_tagged, Lane::second_tagged});
    plan.from_anyone = plan.lane != Lane::untagged && one_in(3);
    for (const std::uint32_t flag : {WEFT_QUIET, WEFT_MORE, WEFT_INJECT})
        if (one_in(5) && (flag != WEFT_INJECT || plan.length <= WEFT_MAX_INJECT))
            plan.send_flags |= flag;
    return plan;
}

Instant Scenario::plan_traffic(const Machine *fragile)
{
    const Instant start = simulation.now();
    const Duration span = one_of({100us, 3000us, 20'000us});
    for (std::size_t bursts = between(2, 8); bursts > 0; --bursts) {
        Node *from = pick(nodes);
        Node *to = pick(nodes);
        const bool both_ways = one_in(2);
        // Many short messages, enough to use up a small budget, or a few long ones.
        const auto longest = one_of<std::size_t>({100, 5000, 30'000, 200'000, 1'500'000});
        const std::size_t count = between(1, std::min<std::size_t>(300, 5'000'000 / longest));
        const Instant sends = between(start, start + span);
        const Instant recvs = one_of({start, sends, start + 2 * span});
        const Duration spread = one_of({Duration{}, span / 10, span});
        for (std::size_t left = count; left > 0; --left) {
            if (both_ways && one_in(2))
                std::swap(from, to);
            Plan plan = draw_message(*from, *to, longest);
            plan.send_at = between(sends, sends + spread);
            plan.recv_at = between(recvs, recvs + spread);
            plan.from_anyone &= &from->machine != fragile && &to->machine != fragile;
            traffic.add(plan);
        }
    }
    return start + 3 * span;
}

void Scenario::partition(const Machine &machine, Instant from, Instant until)
{
    const std::size_t way = between(0, 3);
    simulation.partitions.push_back({machine.host, from, until, way != 0, way != 1});
}

} // namespace weft::sim
