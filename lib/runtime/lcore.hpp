// SPDX-License-Identifier: BSD-3-Clause
// EAL's lcores.
#pragma once

#include <weft/result.hpp>

#include <vector>

namespace weft {

enum class Lcore : unsigned {};

/// Those that -l, -c or --lcores gave EAL, in ascending order.
std::vector<Lcore> eal_lcores();
/// EAL has no thread waiting on this one: it is the thread that started EAL.
Lcore main_lcore();
int numa_node_of(Lcore lcore);

/// Fails unless it is one of eal_lcores().
Result<> check_lcore(Lcore lcore);

inline std::string to_string(Lcore lcore) { return "lcore " + std::to_string(unsigned(lcore)); }
/// The cores that the calling thread may run on, such as "0,1,2".
std::string own_cores();

} // namespace weft
