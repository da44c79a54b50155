// SPDX-License-Identifier: BSD-3-Clause
// What ranks learn of each other through the launcher: their addresses, and the job key.
#pragma once

#include "runtime/result.hpp"

#include <array>

namespace weft::ompi {

using JobSecret = std::array<std::byte, 32>;

/// Rank 0 draws it, or takes that of the job that spawned this one. Every rank must call this.
Result<JobSecret> agree_on_secret();

/// Open MPI's own exchange, later in MPI_Init, takes it to the other ranks.
Result<> publish(const weft_address &address);

} // namespace weft::ompi
