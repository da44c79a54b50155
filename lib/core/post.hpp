// SPDX-License-Identifier: BSD-3-Clause
// The calls that post to an endpoint, for the C ABI and the libfabric provider alike. Each is the
// weft_* call of the same name, without the lock, and leaves an error's text in last_error.
//
// The commonest posts are inline: a short send with no completion, and a receive that only has to
// be queued. They pass any other case on, with nothing changed.
#pragma once

#include "core/post_common.hpp"
#include "proto/msg/eager.hpp"

namespace weft::core {

Status send_general(Endpoint &endpoint, const weft_send_op &op);
Status send_burst(Endpoint &endpoint, std::span<const weft_send_op> ops, std::size_t &accepted);
Status recv_general(Endpoint &endpoint, const weft_recv_op &op);
Status recv_burst(Endpoint &endpoint, std::span<const weft_recv_op> ops, std::size_t &accepted);
Status recv_multi(Endpoint &endpoint, const weft_recv_op &op, std::size_t min_free);
Status peek(Endpoint &endpoint, const weft_recv_op &op, weft_completion &found);
Status claim(Endpoint &endpoint, weft_message handle, const weft_recv_op &op);
Status discard(Endpoint &endpoint, weft_message handle);
Status cancel(Endpoint &endpoint, const void *wanted);
Status write(Endpoint &endpoint, const weft_rma_op &op);
Status read(Endpoint &endpoint, const weft_rma_op &op);
Status atomic(Endpoint &endpoint, const weft_atomic_op &op);

inline constexpr std::uint32_t label_flags = WEFT_UNTAGGED | WEFT_DATA;
inline constexpr std::uint32_t plain_send_flags =
    label_flags | WEFT_INJECT | unreported_flags | WEFT_MORE;

inline wire::Label label_of(const weft_send_op &op)
{
    return {.tag = (op.flags & WEFT_UNTAGGED) != 0 ? 0 : op.tag,
            .data = (op.flags & WEFT_DATA) != 0 ? op.data : 0,
            .flags = static_cast<std::uint8_t>(op.flags & label_flags)};
}

/// Returns the connection to flush, or null if the fast path does not apply.
[[gnu::always_inline]] inline proto::Connection *send_short(Endpoint &endpoint,
                                                            const weft_send_op &op)
{
    const proto::Route *route = endpoint.route_to(PeerId{op.peer});
    if (!route || !is_plain(op, plain_send_flags) || (op.flags & unreported_flags) == 0 ||
        endpoint.counters.send) [[unlikely]]
        return nullptr;
    proto::Connection &connection = *route->connection;
    return proto::write_short(connection, label_of(op),
                              {static_cast<const std::byte *>(op.buffer), op.length})
               ? &connection
               : nullptr;
}

[[gnu::always_inline]] inline Status send(Endpoint &endpoint, const weft_send_op &op)
{
    proto::Connection *connection = send_short(endpoint, op);
    if (!connection)
        return send_general(endpoint, op);
    flush_unless_more(*connection, op.flags);
    return WEFT_OK;
}

[[gnu::always_inline]] inline bool queue_receive(Endpoint &endpoint, const weft_recv_op &op)
{
    proto::MatchQueues &queues = endpoint.matcher(0);
    if (!is_plain(op, 0) || !queues.unexpected.empty() ||
        endpoint.receives_pending + endpoint.received.count >= endpoint.fast_path_limit ||
        !endpoint.engine.blocks.has_cached()) [[unlikely]]
        return false;
    const PeerId source{op.peer};
    if (source != PeerId::any) {
        proto::Route *route = endpoint.route_to(source);
        if (!route) [[unlikely]]
            return false;
        ++route->directed;
    }
    auto &receive = *new (endpoint.engine.blocks.take_cached()) proto::Receive;
    receive.buffer.set(op.buffer, op.length);
    receive.role = endpoint.default_role;
    receive.pattern = {{op.tag, source}, op.ignore};
    receive.context = op.context;
    queues.posted.push(receive);
    ++endpoint.receives_pending;
    return true;
}

[[gnu::always_inline]] inline Status recv(Endpoint &endpoint, const weft_recv_op &op)
{
    return queue_receive(endpoint, op) ? WEFT_QUEUED : recv_general(endpoint, op);
}

} // namespace weft::core
