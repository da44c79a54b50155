// SPDX-License-Identifier: BSD-3-Clause
// The job key that network links use if none is given: a file in the user's configuration folder.
#pragma once

#include "runtime/job_key.hpp"
#include "runtime/result.hpp"

#include <string>

namespace weft {

/// $XDG_CONFIG_HOME/weft/job-key, or the same under ~/.config.
Result<std::string> key_file_path();

/// Makes the file if it is missing, which any number of processes may do at once. The error is
/// WEFT_ERR_REJECTED. It throws if memory or descriptors are short.
Result<JobKey> load_key_file();

} // namespace weft
