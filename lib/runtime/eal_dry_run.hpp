// SPDX-License-Identifier: BSD-3-Clause
// EAL prints pages of usage for a wrong option, exits for --help, and aborts if it cannot pin a
// thread. So EAL first reads the user's options in a copy of the process, where that harms no one.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace weft {

struct EalDryRun {
    std::optional<std::string> error_log = {}; ///< EAL's log, if it refused the options.
    bool exits = false;                        ///< An option makes EAL end the process.
    std::optional<unsigned> bad_lcore = {};    ///< An lcore whose cores this process cannot use.
    std::size_t lcores = 1;

    /// `argv` starts with the program's name. If no copy can be made, it finds nothing wrong.
    static EalDryRun of(std::vector<char *> argv);
};

} // namespace weft
