// SPDX-License-Identifier: BSD-3-Clause
// EAL answers a wrong option with pages of usage on standard output, which is the program's. So it
// first reads the user's options in a copy of the process, where that goes nowhere.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace weft {

struct EalDryRun {
    std::optional<std::string> complaint; ///< EAL's log, if it refused the options.
    std::size_t lcores = 1;

    /// `argv` starts with the program's name. If no copy can be made, it finds nothing wrong.
    static EalDryRun of(std::vector<char *> argv);
};

} // namespace weft
