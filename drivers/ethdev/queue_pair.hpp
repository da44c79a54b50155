// SPDX-License-Identifier: BSD-3-Clause
// A worker's hold on one queue pair of a DPDK port. The first claim starts the port, unless it is
// the application's. It then runs until the process exits: some drivers cannot start twice.
#pragma once

#include "ethdev/config.hpp"
#include "ethdev/frame.hpp"
#include "runtime/mapping.hpp"

#include <memory>

struct rte_mempool;

namespace weft::ethdev {

class SoftwareSteering;

class QueuePair {
public:
    struct Info {
        std::uint16_t port_id;
        std::uint16_t queue;
        rte_mempool *pool;
        Mac mac;
        std::uint16_t mtu;
        Checksums checksums;
        unsigned kernel_interface; ///< Its index, or 0.
        /// It gets packets as a kernel's offloads leave them: a checksum may be unfinished, and
        /// several datagrams may come as one.
        bool sees_unfinished_offloads;
        bool dials;                 ///< A memif client that Weft runs.
        SoftwareSteering *steering; ///< If Weft runs the port with several queues.
    };

    /// Takes the lowest of the configured queues that is free in this process. `launch_nodes` is as
    /// in link::Setup.
    static Result<std::unique_ptr<QueuePair>> claim(const Config &config, Placement placement,
                                                    std::span<const int> launch_nodes = {});
    QueuePair(const QueuePair &) = delete;
    QueuePair &operator=(const QueuePair &) = delete;
    ~QueuePair();

    const Info &facts() const { return facts_; }
    /// No burst may be called while this is false. With software steering, its worker queues know
    /// instead.
    bool started() const { return started_; }

    /// These two may make system calls.
    bool link_is_up() const;
    void redial_if_down();

private:
    explicit QueuePair(const Info &facts) : facts_(facts), started_(!facts.dials) {}

    Info facts_;
    bool started_;
};

} // namespace weft::ethdev
