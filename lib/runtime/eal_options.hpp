// SPDX-License-Identifier: BSD-3-Clause
// From the user's command line to EAL's: Weft's devices come out, and its defaults go in.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace weft {

struct EalOptions {
    std::vector<std::string> arguments; ///< For rte_eal_init, after the program's name.
    std::vector<std::string> devices;   ///< The --vdev values that are Weft's.
    bool customised = false;            ///< The user gave EAL options of their own.
    bool hugepages = true;              ///< The user did not say --no-huge.

    std::size_t heap = 0; ///< In bytes, if Weft has chosen it.

    static EalOptions from(std::span<char *const> given);
};

} // namespace weft
