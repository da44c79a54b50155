// SPDX-License-Identifier: BSD-3-Clause
// What a connection tells telemetry.
#include "net/connection.hpp"
#include "runtime/text.hpp"

namespace weft::net {
namespace {

void report_congestion(const Path &path, StatsRow &row)
{
    const LossRecovery &recovery = path.recovery;
    const PathModel &model = recovery.congestion.model();
    if (recovery.round_trip.is_measured())
        row.level("rtt_ns", static_cast<std::uint64_t>(recovery.round_trip.smoothed().count()));
    if (model.base() != Duration::max())
        row.level("base_rtt_ns", static_cast<std::uint64_t>(model.base().count()));
    row.level("window", recovery.congestion.window())
        .level("in_flight", recovery.in_flight())
        .level("packets_per_s", static_cast<std::uint64_t>(model.rate()));
}

} // namespace

void Connection::report(StatsRow &row) const
{
    std::uint64_t sent = 0;
    std::uint64_t lost = 0;
    std::uint64_t marks = 0;
    for (const Path &path : session_.paths.all()) {
        sent += path.recovery.next_number() - 1;
        lost += path.recovery.lost;
        marks += path.recovery.marks;
    }
    row.count("packets_sent", sent).count("retransmitted", transmitter_.retransmitted);
    dropped_.report(row);
    if (state_ == State::established)
        row.level("encrypted", session_.protection.encrypts())
            .count("key_updates", session_.protection.key_updates());
    const Path &path = session_.paths.current();
    row.text("path", fmt::format("{} to {}", to_string(link_.ports.local_ip(path.tuple)),
                                 to_string(remote_end(path))));
    report_congestion(path, row);
    row.count("lost", lost).count("ecn_marks", marks).level("packet_size", packet_size_);
    silence_.report(row);
}

std::vector<link::PathInfo> Connection::paths() const
{
    std::vector<link::PathInfo> listed;
    for (const Path &path : session_.paths.all()) {
        if (path.health.state == PathState::unused)
            continue;
        StatsRow details;
        report_congestion(path, details);
        details.count("lost", path.recovery.lost)
            .count("ecn_marks", path.recovery.marks)
            .level("datagram_size", path.mtu.size())
            .level("source_ports", path.recovery.flows.in_use());
        listed.push_back({path.id, link_.ports.of(path.tuple).traits.driver,
                          name_of(path.health.state), local_end(link_.ports, path),
                          remote_end(path), path.bytes_sent, path.bytes_received,
                          std::move(details)});
    }
    return listed;
}

const char *Connection::partner_driver() const
{
    const FourTuple &tuple = session_.paths.current().tuple;
    return tuple.via == 0 ? nullptr : link_.ports.of(tuple).traits.driver;
}

link::BlockReason Connection::block_reason() const
{
    const std::string suspected = fmt::format("{}{}", suspicion_.empty() ? "" : ": ", suspicion_);
    if (is_connecting())
        return {true, "an answer to the handshake" + suspected, {}};
    if (is_held_up())
        return {false, "room in the port's transmit queue", {}};
    link::BlockReason found{false, "the peer's acknowledgements" + suspected, {}};
    if (const LossRecovery &recovery = session_.paths.current().recovery; recovery.room() == 0)
        found.limit =
            fmt::format("a congestion window of {} packets", recovery.congestion.window());
    else if (link_.buffers.over_budget())
        found.limit = fmt::format("{} of packet buffers for the link", size_text(Buffers::budget));
    else if (lacks_buffer_since_ != Instant::max())
        found = {false, "memory for a packet", link_.buffers.shortage().message};
    return found;
}

} // namespace weft::net
