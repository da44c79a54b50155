// SPDX-License-Identifier: BSD-3-Clause
// A DPDK port as its driver describes it, and setting it up. queue_pair.cpp knows who uses it.
#pragma once

#include "ethdev/config.hpp"
#include "ethdev/frame.hpp"

#include <rte_ethdev.h>

namespace weft::ethdev {

struct Nic {
    static Result<Nic> find(const std::string &name);

    std::string_view driver() const { return info.driver_name; }
    bool is_configured() const { return conf.rxmode.mtu != 0; }

    Result<std::uint16_t> choose_mtu(std::optional<std::uint16_t> wanted) const;
    Mac choose_mac(Ipv4 ip) const;
    std::uint64_t tx_offloads(std::uint16_t queue) const;
    Checksums checksums(std::uint16_t queue) const;

    /// Pools are kept for the queue's next worker, because a port holds on to mbufs that it has
    /// sent. `queues` is how many the port has.
    Result<rte_mempool *> pool_for(std::uint16_t queue, std::size_t mtu, int node,
                                   std::size_t queues) const;

    // The steps of starting it. It gets a pair of queues for each pool.
    Result<> configure(std::uint16_t mtu, std::uint16_t queues);
    Result<> set_up_queues(std::span<rte_mempool *const> pools) const;
    Result<> start() const;

    std::string name;
    std::uint16_t id = 0;
    rte_eth_dev_info info{};
    rte_eth_conf conf{};
};

/// As link::Device::examine. It starts no port.
StatsRow examine_ports(const Config &config, std::string_view driver);

} // namespace weft::ethdev
