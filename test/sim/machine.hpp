// SPDX-License-Identifier: BSD-3-Clause
// One simulated host: a runtime, a worker, and endpoints that share it.
#pragma once

#include "sim/attach.hpp"

#include <deque>

namespace weft::sim {

struct Machine;

struct Node {
    /// This node's handle for the other.
    Peer peer(const Node &other) const;

    Machine &machine;
    Endpoint endpoint;
    weft_address address = endpoint.address();
    bool closed = false;    ///< Or closing.
    std::size_t duties = 0; ///< Sends that it has yet to post, and receives yet to complete.
};

struct Machine {
    Machine(Simulation &simulation, HostNumber number, const RuntimeOptions &options,
            std::size_t endpoints);

    HostNumber host;
    Runtime runtime;
    std::optional<Worker> worker;
    /// For all its endpoints, so that what a close cancels can still be read.
    std::optional<CompletionQueue> queue;
    std::deque<Node> nodes;
    std::size_t open_endpoints; ///< Those that are closing included.
    Instant asleep_until{};     ///< It is not polled before then.
};

} // namespace weft::sim
