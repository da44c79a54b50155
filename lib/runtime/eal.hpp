// SPDX-License-Identifier: BSD-3-Clause
// Starting EAL as a guest in the process. Weft never cleans it up.
#pragma once

#include "runtime/eal_options.hpp"

#include <weft/result.hpp>

namespace weft {

/// What EAL logs of a failure comes back as one line in the error.
Result<> start_eal(const char *program, const EalOptions &options);

/// Unless it is running, starts it on a thread of its own, which EAL may pin as it likes.
Result<> join_or_start_eal(const EalOptions &options);

/// Fails unless Weft or the application has started it, in this process.
Result<> check_eal_is_usable();

} // namespace weft
