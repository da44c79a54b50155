// SPDX-License-Identifier: BSD-3-Clause
// Posting sends.
#include "core/datagram_endpoint.hpp"
#include "core/post.hpp"

namespace weft::core {
namespace {

using proto::Connection;

constexpr std::uint32_t send_flags = plain_send_flags | WEFT_FENCE | WEFT_ARRIVED | WEFT_DELIVERED;

/// The completion to report on success.
weft_completion completion_for(const weft_send_op &op, const wire::Label &label, std::size_t length)
{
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

[[gnu::noinline]] PostResult post_send_slow(Endpoint &endpoint, const weft_send_op &op)
{
    const weft_segment whole{const_cast<void *>(op.buffer), op.length};
    const Result<Segments> segments =
        checked_segments(op, endpoint.datagrams ? plain_send_flags : send_flags, whole);
    if (!segments)
        return {refuse(segments.error())};
    const std::size_t length = total_length(*segments);
    if (endpoint.datagrams)
        return {endpoint.datagrams->send(completion_for(op, label_of(op), length), *segments,
                                         op.flags)};
    const proto::Route *route = endpoint.route_to(PeerId{op.peer});
    if (route && (op.flags & WEFT_INJECT) != 0 && inject_must_retry(*route->connection, length))
        return {WEFT_AGAIN};

    return post_outgoing<proto::Send>(endpoint, PeerId{op.peer}, *segments, op.flags,
                                      [&](proto::Send &send) {
                                          send.result = completion_for(op, label_of(op), length);
                                          send.level = level_of(op.flags);
                                      });
}

PostResult post_send(Endpoint &endpoint, const weft_send_op &op)
{
    const proto::Route *route = endpoint.route_to(PeerId{op.peer});
    if (!route || !is_plain(op, plain_send_flags)) [[unlikely]]
        return post_send_slow(endpoint, op);
    Connection &connection = *route->connection;
    const wire::Label label = label_of(op);
    if (!proto::fits_eagerly(connection, label, op.length) || !connection.tx.backlog.empty() ||
        connection.balance(wire::CreditType::bytes).available < wire::cost_in_bytes(op.length) ||
        (op.length > WEFT_MAX_INJECT && (op.flags & WEFT_INJECT) != 0)) [[unlikely]]
        return post_send_slow(endpoint, op);

    proto::Operation *send = nullptr;
    if ((op.flags & unreported_flags) == 0) {
        send = endpoint.sent->is_at_limit() ? nullptr : endpoint.engine.create<proto::Operation>();
        if (!send) [[unlikely]]
            return post_send_slow(endpoint, op);
    }
    const auto fill = [from = static_cast<const std::byte *>(op.buffer)](MutableBytes room,
                                                                         std::size_t offset) {
        copy_bytes(room.data(), from + offset, room.size());
    };
    if (!proto::write_eager(connection, label, op.length, fill)) [[unlikely]] {
        if (send)
            endpoint.engine.blocks.give_back(send);
        return post_send_slow(endpoint, op);
    }
    proto::count(endpoint.counters.send, WEFT_OK);
    if (!send)
        return {WEFT_OK, &connection};
    send->result = completion_for(op, label, op.length);
    endpoint.sent->push(*send);
    return {WEFT_QUEUED, &connection};
}

} // namespace

Status send_general(Endpoint &endpoint, const weft_send_op &op)
{
    const auto [status, used] = post_send(endpoint, op);
    if (used) [[likely]]
        flush_unless_more(*used, op.flags);
    return status;
}

Status send_burst(Endpoint &endpoint, std::span<const weft_send_op> ops, std::size_t &accepted)
{
    Status status = WEFT_OK;
    Connection *open = nullptr;
    for (accepted = 0; accepted < ops.size(); ++accepted) {
        Connection *quick = send_short(endpoint, ops[accepted]);
        const auto [outcome, used] =
            quick ? PostResult{WEFT_OK, quick} : post_send(endpoint, ops[accepted]);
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
