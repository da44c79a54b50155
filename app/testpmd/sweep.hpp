// SPDX-License-Identifier: BSD-3-Clause
// What the command line alone asks for: a run of each size, one after another.
#pragma once

#include "run.hpp"

namespace testpmd {

using Starter = std::function<weft::Result<Run>(const Test &test)>;

/// Ends early if it is interrupted. Only one of several processes `reports`.
weft::Result<> sweep(const Options &options, const Starter &start, bool reports = true);

} // namespace testpmd
