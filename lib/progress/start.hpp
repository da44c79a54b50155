// SPDX-License-Identifier: BSD-3-Clause
// The last step of opening a worker: starting the other threads and lcores that work for it.
#pragma once

#include "core/worker.hpp"

namespace weft::core {

/// `flags` are WEFT_BACKGROUND and WEFT_THREAD_SAFE. Call it once, before the worker's first poll.
Result<> start_services(Worker &worker, std::uint64_t flags);

} // namespace weft::core
