// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "runtime/text.hpp"

#include <sched.h>

namespace weft::test {

/// EAL's option for lcores 0 to `count` - 1, each free to run on any core that the test may use.
inline std::string floating_lcores(unsigned count)
{
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    std::string cores;
    for (unsigned core = 0; core < CPU_SETSIZE; ++core)
        if (CPU_ISSET(core, &allowed))
            cores += fmt::format("{}{}", cores.empty() ? "" : ",", core);
    return fmt::format("--lcores=(0-{})@({})", count - 1, cores);
}

} // namespace weft::test
