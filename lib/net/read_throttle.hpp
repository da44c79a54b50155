// SPDX-License-Identifier: BSD-3-Clause
// How often a link's sockets are read while its peers are quiet.
#pragma once

#include <cstdint>

namespace weft::net {

/// Reading a socket costs as much as dozens of empty polls, and would slow the worker's other
/// links. So reads are spaced by a small share of the time for which nothing has passed.
class ReadThrottle {
public:
    /// `traffic` is a count of the packets that have passed, either way.
    bool skips_poll(std::uint64_t traffic);
    void read_at_next_poll() { next_read_ = 0; }

private:
    std::uint64_t traffic_ = 0;
    // In cycles of the processor's time stamp counter, which is quicker to read than the clock.
    std::uint64_t active_at_ = 0;
    std::uint64_t next_read_ = 0;
};

} // namespace weft::net
