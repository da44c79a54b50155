// SPDX-License-Identifier: BSD-3-Clause
#include "core/post_send.hpp"

#include "core/datagram_endpoint.hpp"

namespace weft::core {
namespace {

using proto::Connection;

constexpr std::uint32_t send_flags = plain_send_flags | WEFT_FENCE | WEFT_ARRIVED | WEFT_DELIVERED;

/// Copying injects for a link that is merely full would only slow a sender that is ahead. A link
/// that has never accepted a send may be unreachable, so the send is queued, to fail.
bool inject_must_retry(Connection &connection, std::size_t length)
{
    const std::size_t needed =
        std::min(length + wire::max_eager_header, connection.channel->packet_size());
    const bool full = connection.sent.unanswered() != 0 && !connection.make_room(needed);
    if (full) {
        connection.tx.held_back = true;
        ++connection.stats.try_again;
    }
    return full;
}

PostResult queue_send(Endpoint &endpoint, const weft_send_op &op)
{
    const weft_segment whole{const_cast<void *>(op.buffer), op.length};
    const Result<Segments> segments =
        checked_segments(op, endpoint.datagrams ? plain_send_flags : send_flags, whole);
    if (!segments)
        return {refuse(segments.error())};
    const std::size_t length = total_length(*segments);
    if (endpoint.datagrams)
        return {endpoint.datagrams->send(send_completion(op, length), *segments, op.flags)};
    const proto::Route *route = endpoint.route_to(PeerId{op.peer});
    if (route && (op.flags & WEFT_INJECT) != 0 && inject_must_retry(*route->connection, length))
        return {WEFT_AGAIN};

    return post_outgoing<proto::Send>(endpoint, PeerId{op.peer}, *segments, op.flags,
                                      [&](proto::Send &send) {
                                          send.result = send_completion(op, length);
                                          send.level = level_of(op.flags);
                                      });
}

} // namespace

[[gnu::noinline]] PostResult open_packet_or_queue(Endpoint &endpoint, const weft_send_op &op)
{
    Connection *connection = eager_connection(endpoint, op);
    const wire::Label label = label_of(op);
    if (connection && connection->make_room(wire::head_size<wire::Eager>(&label) + op.length))
        return send_eagerly(endpoint, *connection, op);
    return queue_send(endpoint, op);
}

Status send_burst(Endpoint &endpoint, std::span<const weft_send_op> ops, std::size_t &accepted)
{
    Status status = WEFT_OK;
    Connection *open = nullptr;
    for (accepted = 0; accepted < ops.size(); ++accepted) {
        const auto [outcome, used] = post_send(endpoint, ops[accepted]);
        if (outcome < 0) [[unlikely]] {
            status = outcome;
            break;
        }
        if (used != open && open)
            flush_unless_more(*open, ops[accepted - 1].flags);
        open = used;
    }
    if (open)
        flush_unless_more(*open, ops[accepted - 1].flags);
    return status;
}

} // namespace weft::core
