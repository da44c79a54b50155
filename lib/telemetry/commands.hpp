// SPDX-License-Identifier: BSD-3-Clause
// Reports as commands of DPDK's telemetry, under /weft.
#pragma once

namespace weft::core {

/// Once. It does no harm if EAL runs without telemetry.
void register_telemetry_commands();

} // namespace weft::core
