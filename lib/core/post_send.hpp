// SPDX-License-Identifier: BSD-3-Clause
// Posting sends. One that can leave at once is inline, so that a front end's `op` needs no memory.
#pragma once

#include "core/post_common.hpp"
#include "proto/msg/eager.hpp"

namespace weft::core {

inline constexpr std::uint32_t label_flags = WEFT_UNTAGGED | WEFT_DATA;
inline constexpr std::uint32_t plain_send_flags =
    label_flags | WEFT_INJECT | unreported_flags | WEFT_MORE;

inline wire::Label label_of(const weft_send_op &op)
{
    return {.tag = (op.flags & WEFT_UNTAGGED) != 0 ? 0 : op.tag,
            .data = (op.flags & WEFT_DATA) != 0 ? op.data : 0,
            .flags = static_cast<std::uint8_t>(op.flags & label_flags)};
}

/// The completion to report on success.
inline weft_completion send_completion(const weft_send_op &op, std::size_t length)
{
    const wire::Label label = label_of(op);
    return {.context = op.context,
            .buffer = nullptr,
            .length = length,
            .lost = 0,
            .tag = label.tag,
            .data = label.data,
            .peer = op.peer,
            .flags = WEFT_SEND | std::uint32_t{label.flags},
            .status = WEFT_OK};
}

/// The connection on which a send can leave at once, if its link has room. Null if there is none.
[[gnu::always_inline]] inline proto::Connection *eager_connection(Endpoint &endpoint,
                                                                  const weft_send_op &op)
{
    const proto::Route *route = endpoint.route_to(PeerId{op.peer});
    if (!route || !is_plain(op, plain_send_flags) ||
        !proto::may_send_eagerly(*route->connection, op.length)) [[unlikely]]
        return nullptr;
    if (op.length > WEFT_MAX_INJECT && (op.flags & WEFT_INJECT) != 0) [[unlikely]]
        return nullptr;
    if ((op.flags & unreported_flags) == 0 &&
        (endpoint.sent->is_at_limit() || !endpoint.engine.blocks.has_cached())) [[unlikely]]
        return nullptr;
    return route->connection;
}

[[gnu::always_inline]] inline PostResult
send_eagerly(Endpoint &endpoint, proto::Connection &connection, const weft_send_op &op)
{
    const bool is_reported = (op.flags & unreported_flags) == 0;
    const Bytes payload(static_cast<const std::byte *>(op.buffer), op.length);
    // The compiler makes much shorter code for a bare tag if it knows that.
    if ((op.flags & label_flags) == 0) [[likely]]
        proto::write_eager(connection, {op.tag, 0, 0}, payload);
    else
        proto::write_eager(connection, label_of(op), payload);
    proto::count(endpoint.counters.send, WEFT_OK);
    if (!is_reported)
        return {WEFT_OK, &connection};
    auto &record = *new (endpoint.engine.blocks.take_cached()) proto::Operation;
    record.result = send_completion(op, op.length);
    endpoint.sent->push(record);
    return {WEFT_QUEUED, &connection};
}

/// For a send that cannot join the open packet: opens another, or else checks the send, connects
/// if need be, and puts it in the backlog.
PostResult open_packet_or_queue(Endpoint &endpoint, const weft_send_op &op);

/// Leaves the flush to the caller.
[[gnu::always_inline]] inline PostResult post_send(Endpoint &endpoint, const weft_send_op &op)
{
    proto::Connection *connection = eager_connection(endpoint, op);
    if (connection && connection->channel->room().size() >= wire::max_eager_header + op.length)
        [[likely]]
        return send_eagerly(endpoint, *connection, op);
    return open_packet_or_queue(endpoint, weft_send_op(op));
}

[[gnu::always_inline]] inline Status send(Endpoint &endpoint, const weft_send_op &op)
{
    const auto [status, unflushed] = post_send(endpoint, op);
    if (unflushed) [[likely]]
        flush_unless_more(*unflushed, op.flags);
    return status;
}

Status send_burst(Endpoint &endpoint, std::span<const weft_send_op> ops, std::size_t &accepted);

} // namespace weft::core
