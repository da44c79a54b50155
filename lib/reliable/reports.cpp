// SPDX-License-Identifier: BSD-3-Clause
// What a link and its connections say of themselves.
#include "reliable/connection.hpp"
#include "runtime/text.hpp"

namespace weft::reliable {

void Counters::Drops::report(StatsRow &row) const
{
    row.count("dropped_duplicate", duplicate)
        .count("dropped_stale", stale)
        .count("dropped_no_buffer", no_buffer)
        .count("dropped_corrupt", corrupt)
        .count("dropped_malformed", malformed)
        .count("dropped_foreign", foreign);
}

void Hub::report(StatsRow &row) const
{
    row.count("packets_sent", counters.sent)
        .count("packets_received", counters.received)
        .count("acks_sent", counters.pure_acks)
        .count("retransmitted", counters.retransmitted);
    counters.dropped.report(row);
    row.count("dropped_oversized", counters.dropped.oversized)
        .count("dropped_refused", counters.dropped.refused);
    gateway.report(row);
}

void Connection::report(StatsRow &row) const
{
    row.count("packets_sent", send_.next_serial() - 1).count("retransmitted", retransmitted_);
    dropped_.report(row);
    if (const RoundTrip &round_trip = send_.round_trip(); round_trip.is_measured())
        row.level("rtt_ns", static_cast<std::uint64_t>(round_trip.smoothed().count()));
    row.level("window", send_.window())
        .level("in_flight", send_.in_flight())
        .level("packet_size", packet_size_);
    silence_.report(row);
}

link::BlockReason Connection::block_reason() const
{
    const std::string suspected = fmt::format("{}{}", suspicion_.empty() ? "" : ": ", suspicion_);
    if (state_ == State::connecting)
        return {true, fmt::format("an answer to the handshake{}", suspected), {}};
    if (port_full_)
        return {false, "room in the port's transmit queue", {}};
    link::BlockReason found{false, fmt::format("the peer's acknowledgements{}", suspected), {}};
    if (send_.in_flight() >= send_.window())
        found.limit = fmt::format("a congestion window of {} packets", send_.window());
    else if (hub_.buffers.over_budget())
        found.limit = fmt::format("{} of packet buffers for the link", size_text(Buffers::budget));
    else if (lacks_buffer_since_ != Instant::max())
        found = {false, "memory for a packet", hub_.buffers.shortage().message};
    return found;
}

} // namespace weft::reliable
