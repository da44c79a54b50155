// SPDX-License-Identifier: BSD-3-Clause
// What net_memif needs beyond other ports. It connects and disconnects on EAL's interrupt thread,
// with no lock against a stop or a start, so these run there.
#pragma once

#include <cstdint>

struct rte_eth_dev_info;

namespace weft::ethdev::memif {

enum class Role : std::uint8_t { none, server, client };

/// `none` for a port of another driver.
Role role_of(const rte_eth_dev_info &info);

/// If a client goes before it is greeted, net_memif closes its socket but leaves EAL watching it,
/// and EAL panics (DPDK 22.11 to 26.07). This prevents that for each server in the process.
void guard_servers();

/// A client dials only when it starts, and fails to start if its server is not there. This starts
/// it anew unless it is connected or awaits an answer, and returns whether it is started.
bool dial(std::uint16_t port);

void close(std::uint16_t port);

} // namespace weft::ethdev::memif
