// SPDX-License-Identifier: BSD-3-Clause
#include "net/read_throttle.hpp"

#include <rte_cycles.h>

#include <algorithm>
#include <utility>

namespace weft::net {

bool ReadThrottle::skips_poll(std::uint64_t traffic)
{
    constexpr std::uint64_t share_of_quiet_time = 512;
    constexpr std::uint64_t fewest_reads_a_second = 125'000; // One each 8 us.
    const std::uint64_t now = rte_get_tsc_cycles();
    if (std::exchange(traffic_, traffic) != traffic)
        active_at_ = now;
    else if (now < next_read_)
        return true;
    next_read_ = now + std::min((now - active_at_) / share_of_quiet_time,
                                rte_get_tsc_hz() / fewest_reads_a_second);
    return false;
}

} // namespace weft::net
