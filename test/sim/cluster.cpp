// SPDX-License-Identifier: BSD-3-Clause
#include "sim/cluster.hpp"

#include "support/test.hpp"

#include <utility>

namespace weft::sim {

Machine &Cluster::add(const RuntimeOptions &options, std::size_t endpoints)
{
    Machine &machine = machines.emplace_back(simulation, static_cast<HostNumber>(machines.size()),
                                             options, endpoints);
    for (Node &node : machine.nodes)
        nodes.push_back(&node);
    return machine;
}

bool Cluster::poll(Machine &machine)
{
    Completion room[64];
    if (!machine.queue)
        return false;
    const std::span<Completion> burst = machine.queue->poll(room);
    for (const Completion &completion : burst) {
        traffic.check(machine, completion);
        simulation.trace(static_cast<const Operation *>(completion.context)->message.id);
    }
    return !burst.empty();
}

void Cluster::run_round()
{
    traffic.post_due(simulation.now());
    // A drop-tail queue would favour whichever machine is always polled first.
    first_polled_ += 7919;
    for (std::size_t at = 0; at < machines.size(); ++at)
        if (Machine &machine = machines[(first_polled_ + at) % machines.size()];
            machine.queue && simulation.now() >= machine.asleep_until)
            poll(machine);
    if (closing_all_)
        for (Node *node : nodes)
            if (!node->closed && node->duties == 0)
                traffic.check_close(*node, close(*node));
}

void Cluster::run_until(const std::function<bool()> &done, Duration limit,
                        std::source_location where)
{
    const Instant end = simulation.now() + limit;
    while (!done() && simulation.now() < end) {
        run_round();
        simulation.advance();
    }
    test::require(done(), done() ? "" : "it hangs: " + traffic.describe_unfinished(), where);
}

void Cluster::run_to(Instant end)
{
    run_until([&] { return simulation.now() >= end; }, end - simulation.now());
}

void Cluster::finish_traffic(std::source_location where)
{
    run_until([this] { return traffic.finished(); }, 60s, where);
}

void Cluster::beside(const std::function<void()> &call)
{
    simulation.wait_beside(call, [this] { run_round(); });
}

Result<> Cluster::close(Node &node)
{

    node.closed = true;
    Result<> outcome;
    beside([&] { outcome = node.endpoint.close(); });

    Machine &machine = node.machine;
    if (--machine.open_endpoints == 0) {
        while (poll(machine)) {
        }
        machine.queue.reset();
        // A close that began within this one would keep the worker from repeating its last words.
        const bool was_closing_all = std::exchange(closing_all_, false);
        beside([&] { machine.worker.reset(); });
        closing_all_ = was_closing_all;
    }
    return outcome;
}

void Cluster::close_all()
{
    closing_all_ = true;
    run_until([this] { return std::ranges::all_of(nodes, &Node::closed); });
    test::require(traffic.finished(), traffic.describe_unfinished());
}

} // namespace weft::sim
