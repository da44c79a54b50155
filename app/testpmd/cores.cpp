// SPDX-License-Identifier: BSD-3-Clause
#include "cores.hpp"

#include "text.hpp"

#include <rte_lcore.h>

#include <algorithm>
#include <vector>

namespace testpmd {

Cores::Cores() : home_(static_cast<std::size_t>(std::max(sched_getcpu(), 0)))
{
    // If this fails the set stays empty, and EAL's lcores are all there is.
    sched_getaffinity(0, sizeof allowed_, &allowed_);
}

weft::Result<> Cores::pin(std::size_t rank) const
{
    std::vector<std::size_t> ranked;
    const auto add = [&](const cpu_set_t &set) {
        for (std::size_t step = 0; step < CPU_SETSIZE; ++step) {
            const std::size_t core = (home_ + step) % CPU_SETSIZE;
            if (CPU_ISSET(core, &set) && std::ranges::find(ranked, core) == ranked.end())
                ranked.push_back(core);
        }
    };
    add(rte_lcore_cpuset(rte_get_main_lcore()));
    for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; ++lcore)
        if (rte_lcore_is_enabled(lcore))
            add(rte_lcore_cpuset(lcore));
    add(allowed_);

    const std::size_t core = ranked[rank % ranked.size()];
    cpu_set_t only{};
    CPU_SET(core, &only);
    if (sched_setaffinity(0, sizeof only, &only) != 0)
        return system_error("run on core " + std::to_string(core));
    return {};
}

} // namespace testpmd
