// SPDX-License-Identifier: BSD-3-Clause
// Rows as a reply of DPDK's telemetry, which silently drops or cuts what passes its limits.
#pragma once

#include "runtime/stats.hpp"

struct rte_tel_data;

namespace weft {

/// Writes as many rows from `first` on as fit. Returns the number of the next.
std::size_t write_page(const StatsTable &rows, std::size_t first, rte_tel_data &reply);

void write_error(std::string_view why, rte_tel_data &reply);

} // namespace weft
