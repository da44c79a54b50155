// SPDX-License-Identifier: BSD-3-Clause
// How often a link's sockets are read while its peers are quiet.
#pragma once

#include <cstdint>
#include <utility>

namespace weft::net {

/// Reading a socket costs as much as dozens of empty polls, and would slow the worker's other
/// links. So once nothing has passed for some milliseconds, most polls skip it. The share follows
/// the rate of the polls, which bounds the delay of the next packet without a look at the clock.
class ReadThrottle {
public:
    /// `traffic` is a count of the packets that have passed, either way.
    bool skips_poll(std::uint64_t traffic)
    {
        if (++polls_ < next_read_ && traffic == traffic_)
            return true;
        next_read_ = polls_ + stride_;
        return false;
    }

    void tick(std::uint64_t traffic)
    {
        quiet_ticks_ = std::exchange(traffic_, traffic) == traffic ? quiet_ticks_ + 1 : 0;
        stride_ = quiet_ticks_ >= ticks_until_quiet ? polls_ / reads_a_tick : 0;
        polls_ = next_read_ = 0;
    }

    void reset() { stride_ = next_read_ = 0; }

private:
    static constexpr std::uint64_t ticks_until_quiet = 4;
    static constexpr std::uint64_t reads_a_tick = 128; ///< One each 8 us.

    std::uint64_t polls_ = 0; ///< Since the last tick, as is `next_read_`.
    std::uint64_t next_read_ = 0;
    std::uint64_t stride_ = 0;
    std::uint64_t traffic_ = 0; ///< At the last tick.
    std::uint64_t quiet_ticks_ = 0;
};

} // namespace weft::net
