// SPDX-License-Identifier: BSD-3-Clause
// The commonest posts, inline in the C ABI: a short send with no completion, and a receive that
// only has to be queued. Any other case is passed on, with nothing changed.
#pragma once

#include "core/post.hpp"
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

[[gnu::always_inline]] inline proto::Connection *Endpoint::send_short(const weft_send_op &op)
{
    const proto::Route *route = route_to(PeerId{op.peer});
    if (!route || !is_plain(op, plain_send_flags) || (op.flags & unreported_flags) == 0 ||
        counters.send) [[unlikely]]
        return nullptr;
    proto::Connection &connection = *route->connection;
    return proto::write_short(connection, label_of(op),
                              {static_cast<const std::byte *>(op.buffer), op.length})
               ? &connection
               : nullptr;
}

[[gnu::always_inline]] inline Status Endpoint::send(const weft_send_op &op)
{
    proto::Connection *connection = send_short(op);
    if (!connection)
        return send_any(op);
    ring_doorbell(*connection, op.flags);
    return WEFT_OK;
}

[[gnu::always_inline]] inline bool Endpoint::queue_receive(const weft_recv_op &op)
{
    proto::Matcher &queues = matcher(0);
    if (!is_plain(op, 0) || !queues.unexpected.empty() ||
        receives_pending + received.count >= quick_limit_ || !engine.blocks.has_at_hand())
        [[unlikely]]
        return false;
    const PeerId source{op.peer};
    if (source != PeerId::any) {
        proto::Route *route = route_to(source);
        if (!route) [[unlikely]]
            return false;
        ++route->directed;
    }
    auto &receive = *new (engine.blocks.take_at_hand()) proto::Receive;
    receive.buffer.set(op.buffer, op.length);
    receive.role = usual_role_;
    receive.pattern = {{op.tag, source}, op.ignore};
    receive.context = op.context;
    queues.posted.push(receive);
    ++receives_pending;
    return true;
}

[[gnu::always_inline]] inline Status Endpoint::recv(const weft_recv_op &op)
{
    return queue_receive(op) ? WEFT_QUEUED : recv_any(op);
}

} // namespace weft::core
