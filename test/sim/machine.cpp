// SPDX-License-Identifier: BSD-3-Clause
#include "sim/machine.hpp"

#include "support/test.hpp"

namespace weft::sim {

using test::must;

Peer Node::peer(const Node &other) const { return must(machine.runtime.add_peer(other.address)); }

Machine::Machine(Simulation &simulation, HostNumber number, const RuntimeOptions &options,
                 std::size_t endpoints)
    : host(number), runtime(attach(simulation, options)),
      worker(must(runtime.open_worker({.listen = Simulation::ip(host) + ":7400"}))),
      queue(must(worker->open_queue())), open_endpoints(endpoints)
{
    const EndpointOptions shared{.worker = &*worker, .send_queue = &*queue, .recv_queue = &*queue};
    while (nodes.size() < endpoints)
        nodes.push_back({*this, must(runtime.open_endpoint(shared))});
}

} // namespace weft::sim
