// SPDX-License-Identifier: BSD-3-Clause
// Machines on one simulation, with the traffic between them.
#pragma once

#include "sim/traffic.hpp"

#include <source_location>

namespace weft::sim {

class Cluster {
public:
    explicit Cluster(std::uint64_t seed) : simulation(seed) {}

    Machine &add(const RuntimeOptions &options, std::size_t endpoints = 1);

    /// Posts and polls until `done` holds. It must within `limit`, in virtual time.
    void run_until(const std::function<bool()> &done, Duration limit = 60s,
                   std::source_location where = std::source_location::current());
    void run_to(Instant end);
    void finish_traffic(std::source_location where = std::source_location::current());

    /// Makes a call that waits. The machines go on meanwhile.
    void beside(const std::function<void()> &call);
    /// The others go on meanwhile. A machine's worker closes with its last endpoint.
    Result<> close(Node &node);

    /// Closes each node as soon as it has all that it is to receive, so that closes overlap each
    /// other and the last sends. All traffic must be finished after them.
    void close_all();

    Simulation simulation;
    Traffic traffic; ///< It has the buffers, so it outlives the machines.
    std::deque<Machine> machines;
    std::vector<Node *> nodes;

private:
    void run_round();
    bool poll(Machine &machine);

    bool closing_all_ = false;
    std::size_t first_polled_ = 0;
};

} // namespace weft::sim
