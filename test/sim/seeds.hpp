// SPDX-License-Identifier: BSD-3-Clause
// Runs a test on many seeds, and says how to replay the one that fails.
#pragma once

#include <cstdint>
#include <functional>

namespace weft::sim {

/// WEFT_SIM_SEEDS of them, or else `usual_count`, from WEFT_TEST_SEED up.
void for_each_seed(std::uint64_t usual_count, const std::function<void(std::uint64_t)> &run);

} // namespace weft::sim
