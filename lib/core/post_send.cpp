// SPDX-License-Identifier: BSD-3-Clause
// Posting sends.
#include "core/datagram_endpoint.hpp"
#include "core/post_short.hpp"

namespace weft::core {
namespace {

using proto::Connection;

constexpr std::uint32_t send_flags = plain_send_flags | WEFT_FENCE | WEFT_ARRIVED | WEFT_DELIVERED;

/// If it succeeds.
weft_completion outcome_of(const weft_send_op &op, const wire::Label &label, std::size_t length)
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

/// Copying injects for a link that is merely full would only slow a sender that is ahead. One that
/// has taken nothing yet may never: then the send must be queued, to fail.
bool holds_inject_back(Connection &connection, std::size_t length)
{
    const std::size_t needed =
        std::min(length + wire::longest_eager_head, connection.channel->packet_size());
    const bool full = connection.sent.unanswered() != 0 && !connection.make_room(needed);
    if (full) {
        connection.tx.held_back = true;
        ++connection.stats.tries_again;
    }
    return full;
}

} // namespace

Endpoint::Posted Endpoint::post_send(const weft_send_op &op)
{
    const proto::Route *route = route_to(PeerId{op.peer});
    if (!route || !is_plain(op, plain_send_flags)) [[unlikely]]
        return post_send_slowly(op);
    Connection &connection = *route->connection;
    const wire::Label label = label_of(op);
    if (!proto::fits_eagerly(connection, label, op.length) || !connection.tx.backlog.empty() ||
        connection.balance(wire::Currency::bytes).available < wire::cost_in_bytes(op.length) ||
        (op.length > WEFT_MAX_INJECT && (op.flags & WEFT_INJECT) != 0)) [[unlikely]]
        return post_send_slowly(op);

    proto::Operation *send = nullptr;
    if ((op.flags & unreported_flags) == 0) {
        send = sent->is_crowded() ? nullptr : engine.create<proto::Operation>();
        if (!send) [[unlikely]]
            return post_send_slowly(op);
    }
    const auto fill = [from = static_cast<const std::byte *>(op.buffer)](Room room,
                                                                         std::size_t offset) {
        copy_bytes(room.data(), from + offset, room.size());
    };
    if (!proto::write_eager(connection, label, op.length, fill)) [[unlikely]] {
        if (send)
            engine.blocks.give_back(send);
        return post_send_slowly(op);
    }
    proto::count(counters.send, WEFT_OK);
    if (!send)
        return {WEFT_OK, &connection};
    send->result = outcome_of(op, label, op.length);
    sent->push(*send);
    return {WEFT_QUEUED, &connection};
}

[[gnu::noinline]] Endpoint::Posted Endpoint::post_send_slowly(const weft_send_op &op)
{
    const weft_segment whole{const_cast<void *>(op.buffer), op.length};
    const Result<Segments> segments =
        checked_segments(op, datagrams_ ? plain_send_flags : send_flags, whole);
    if (!segments)
        return {refuse(segments.error())};
    const std::size_t length = total_length(*segments);
    if (datagrams_)
        return {datagrams_->send(outcome_of(op, label_of(op), length), *segments, op.flags)};
    const proto::Route *route = route_to(PeerId{op.peer});
    if (route && (op.flags & WEFT_INJECT) != 0 && holds_inject_back(*route->connection, length))
        return {WEFT_AGAIN};

    return post_outgoing<proto::Send>(PeerId{op.peer}, *segments, op.flags, [&](proto::Send &send) {
        send.result = outcome_of(op, label_of(op), length);
        send.level = level_of(op.flags);
    });
}

Status Endpoint::send_any(const weft_send_op &op)
{
    const auto [status, used] = post_send(op);
    if (used) [[likely]]
        ring_doorbell(*used, op.flags);
    return status;
}

Status Endpoint::send_burst(std::span<const weft_send_op> ops, std::size_t &accepted)
{
    Status status = WEFT_OK;
    Connection *open = nullptr;
    for (accepted = 0; accepted < ops.size(); ++accepted) {
        Connection *quick = send_short(ops[accepted]);
        const auto [outcome, used] = quick ? Posted{WEFT_OK, quick} : post_send(ops[accepted]);
        if (outcome < 0) [[unlikely]] {
            status = outcome;
            break;
        }
        if (used != open && open)
            ring_doorbell(*open, ops[accepted - 1].flags);
        open = used;
    }
    if (open)
        ring_doorbell(*open, ops[accepted - 1].flags);
    return status;
}

} // namespace weft::core
