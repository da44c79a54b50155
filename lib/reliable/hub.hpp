// SPDX-License-Identifier: BSD-3-Clause
// What the connections of one link share.
#pragma once

#include "reliable/gateway.hpp"
#include "reliable/inbox.hpp"
#include "reliable/network_key.hpp"

namespace weft::reliable {

class Connection;

struct Due;
struct Timed;
struct Ending;

struct Hub {
    Hub(std::unique_ptr<Port> port, const link::Setup &setup, Options chosen)
        : settings(setup.settings), clock(setup.clock), options(std::move(chosen)),
          buffers(setup.placement), gateway(std::move(port), buffers, counters)
    {
    }

    void report(StatsRow &row) const;
    /// Whether a refusal may be logged now. Strangers must not be able to flood the log.
    bool may_warn()
    {
        const Instant now = clock.now();
        if (now < next_warning)
            return false;
        next_warning = now + std::chrono::seconds(1);
        return true;
    }

    const Settings &settings;
    const Clock &clock;
    Options options;
    NetworkKey key{settings.job_key};
    Counters counters;
    Buffers buffers;
    Inbox inbox{buffers};
    Gateway gateway;

    // An idle connection is on none of these lists, and so costs a poll nothing.
    List<Connection, Due> due;         ///< May have something to send at the end of this poll.
    List<Connection, Timed> timed;     ///< Has a deadline.
    List<Connection, Ending> failed;   ///< The worker is yet to be told.
    List<Connection, Ending> finished; ///< To be destroyed.
    Instant earliest = Instant::max(); ///< No deadline is before this.
    std::size_t closing = 0;
    Instant next_warning = Instant::min();
};

} // namespace weft::reliable
