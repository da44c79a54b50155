// SPDX-License-Identifier: BSD-3-Clause
// The side that gives orders and prints the results.
#pragma once

#include "options.hpp"

#include <weft/weft.hpp>

namespace testpmd {

/// Measures each size with the listener at `address`, and then dismisses it.
weft::Result<> conduct(weft::Runtime &runtime, const std::string &address, const Options &options);

} // namespace testpmd
