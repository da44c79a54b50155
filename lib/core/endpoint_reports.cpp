// SPDX-License-Identifier: BSD-3-Clause
// What an endpoint says of itself and its peers.
#include "core/datagram_endpoint.hpp"
#include "core/endpoint.hpp"

namespace weft::core {

void Endpoint::report_queues(StatsRow &row) const
{
    std::int64_t held = 0;
    std::size_t queued = 0;
    for (const proto::Connection *at = connections_.front(); at; at = connections_.after(*at)) {
        held += at->stats.held;
        queued += at->tx.backlog_length;
    }
    row.text("address", to_string(address()))
        .level("receives", receives_pending)
        .level("held", static_cast<std::uint64_t>(held))
        .level("queued", queued)
        .level("send_completions", sent->count)
        .level("recv_completions", received.count);
    if (buffered_recv)
        row.level("lent", buffered_recv->buffers.in_use())
            .level("lent_limit", buffered_recv->most_lent);
    if (datagrams_)
        datagrams_->report(row);
}

std::string Endpoint::name_of(PeerId peer) const
{
    return peer == PeerId::any ? "any" : worker.runtime.peers.name_of(peer);
}

void Endpoint::describe_inner(const match::Envelope &envelope, StatsRow &row) const
{
    const auto kind =
        static_cast<InternalProtocol::Kind>(envelope.tag >> InternalProtocol::kind_shift);
    row.text("part_of",
             kind == InternalProtocol::Kind::collectives ? "a collective" : "connection set-up");
    if (const InternalProtocol *addressed = protocols_[std::size_t(kind)].get())
        addressed->describe({envelope.source, envelope.tag}, row);
}

Result<weft_path> Endpoint::path(PeerId peer)
{
    const proto::Route *route = route_to(peer);
    if (!route)
        return Error{WEFT_ERR_UNREACHABLE, "the endpoint is not connected to that peer; it "
                                           "connects on the first send or directed receive"};
    return path_of(*route->connection);
}

weft_path Endpoint::path_of(const proto::Connection &connection)
{
    const std::size_t fits = connection.channel->packet_size() - wire::longest_eager_head;
    return {.size = sizeof(weft_path),
            .driver = connection.driver,
            .eager_limit = std::min(connection.thresholds.eager_limit, fits),
            .rendezvous_from = connection.thresholds.rendezvous_from,
            .why = connection.why};
}

} // namespace weft::core
