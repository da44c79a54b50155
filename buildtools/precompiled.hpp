// SPDX-License-Identifier: BSD-3-Clause
// Compiled once for each large target. Sources still include what they use: -Db_pch=false works.

// Without optimisation, {fmt} turns some on for itself. If that were precompiled, __OPTIMIZE__
// would stay defined, and DPDK's rte_memcpy would not compile.
#ifdef __OPTIMIZE__
#include <fmt/core.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <source_location>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>
