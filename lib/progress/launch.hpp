// SPDX-License-Identifier: BSD-3-Clause
// A worker on each lcore. They listen on consecutive ports, which every link can steer by, so they
// share nothing but the runtime's set-up.
#pragma once

#include "core/worker.hpp"

#include <functional>

namespace weft::core {

struct LaunchPlan {
    const char *listen;
    std::uint64_t flags;
    std::vector<Lcore> lcores; ///< Empty: all that run no stage.
};

using LcoreFunction = std::function<void(Worker &worker, std::size_t index, std::size_t count)>;

/// Returns once the function has returned on every lcore.
Result<> launch(Runtime &runtime, LaunchPlan plan, const LcoreFunction &function);

/// The address on worker `index` that corresponds to `first` on worker 0.
Result<Address> on_worker(Address first, std::size_t index);

/// The last step of opening any worker: starts the other threads and lcores that work for it.
/// `flags` are those that it was opened with. Call it once, before the worker's first poll.
Result<> start_services(Worker &worker, std::uint64_t flags);

} // namespace weft::core
