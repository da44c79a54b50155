// SPDX-License-Identifier: BSD-3-Clause
// What a link counts, in datagrams. doc/telemetry.md explains each.
#pragma once

#include "runtime/stats.hpp"

namespace weft::net {

struct Counters {
    /// Of those received, by the reason for dropping them.
    struct Drops {
        std::uint64_t malformed = 0; ///< Too short, or not of this protocol.
        std::uint64_t oversized = 0;
        std::uint64_t corrupt = 0;     ///< A checksum is wrong.
        std::uint64_t unauthentic = 0; ///< Changed or forged: its tag is wrong.
        std::uint64_t stale = 0;       ///< For a connection that is over, or outside its window.
        std::uint64_t foreign = 0;     ///< An answer to a greeting, from where none went.
        std::uint64_t duplicate = 0;   ///< Repeated or replayed.
        std::uint64_t refused = 0;     ///< Another key or version, no such endpoint, or a flood.
        std::uint64_t no_buffer = 0; ///< Out of order with no room to keep it, or memory was short.

        /// Those that can be of one connection.
        void report(StatsRow &row) const
        {
            row.count("dropped_duplicate", duplicate)
                .count("dropped_stale", stale)
                .count("dropped_no_buffer", no_buffer)
                .count("dropped_corrupt", corrupt)
                .count("dropped_unauthentic", unauthentic)
                .count("dropped_malformed", malformed)
                .count("dropped_foreign", foreign);
        }
    };

    void report(StatsRow &row) const
    {
        row.count("packets_sent", sent)
            .count("packets_received", received)
            .count("acks_sent", pure_acks)
            .count("retransmitted", retransmitted);
        dropped.report(row);
        row.count("dropped_oversized", dropped.oversized).count("dropped_refused", dropped.refused);
    }

    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    std::uint64_t retransmitted = 0; ///< Of those sent.
    std::uint64_t pure_acks = 0;     ///< Of those sent.
    Drops dropped;
};

} // namespace weft::net
