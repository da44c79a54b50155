// SPDX-License-Identifier: BSD-3-Clause
// A message in one frame. Inline: with matching, this is all of the small-message path.
#pragma once

#include "proto/msg/message.hpp"
#include "proto/msg/receive.hpp"

namespace weft::proto {

inline bool fits_eagerly(const Connection &connection, const wire::Label &label, std::size_t length)
{
    return length < connection.eager_below &&
           wire::head_size<wire::Eager>(&label) + length <= connection.channel->packet_size();
}

/// Writes a message that fits eagerly; `fill(room, offset)` copies a part of the payload.
/// False if the link has no room. The caller has checked the credit.
[[gnu::always_inline]] inline bool write_eager(Connection &connection, const wire::Label &label,
                                               std::size_t length, auto &&fill)
{
    WEFT_ASSERT(connection.balance(wire::CreditType::bytes).available >=
                wire::cost_in_bytes(length));
    const std::size_t head = wire::head_size<wire::Eager>(&label);
    if (!connection.make_room(head + length)) [[unlikely]]
        return false;
    const MutableBytes frame = connection.channel->room().first(head + length);
    connection.channel->commit(frame.size());
    connection.balance(wire::CreditType::bytes).available -= wire::cost_in_bytes(length);
    ++connection.sent.eager;

    // A receiver may be spinning on the first cache line. Write it last, so it moves only once.
    if (length <= cache_line) {
        fill(wire::write_header(frame.data(), &label, wire::Eager{}, length), 0);
    } else {
        fill(frame.subspan(head + cache_line), cache_line);
        fill(wire::write_header(frame.data(), &label, wire::Eager{}, length).first(cache_line), 0);
    }
    return true;
}

/// The fast path for short messages. False if there is a backlog, or no credit or room.
[[gnu::always_inline]] inline bool write_short(Connection &connection, const wire::Label &label,
                                               Bytes payload)
{
    std::int64_t &credit = connection.balance(wire::CreditType::bytes).available;
    const MutableBytes room = connection.channel->room();
    if (payload.size() >= connection.short_below || credit < wire::cost_in_bytes(0) ||
        !connection.tx.backlog.empty() ||
        room.size() < wire::max_eager_header + wire::max_short_payload) [[unlikely]]
        return false;
    credit -= wire::cost_in_bytes(0);
    ++connection.sent.eager;
    connection.channel->commit(wire::head_size<wire::Eager>(&label) + payload.size());
    copy_short(wire::write_header(room.data(), &label, wire::Eager{}, payload.size()).data(),
               payload.data(), payload.size());
    return true;
}

/// False if no receive takes it.
inline bool deliver_eager(Connection &connection, const wire::Label &label, Bytes payload)
{
    Receive *receive = take_receive(connection.scope, label, connection.peer, payload.size());
    if (!receive)
        return false;
    describe_match(receive->result, *receive, label, connection.peer, payload.size());
    receive->buffer.store(0, payload);
    complete(connection.scope, *receive);
    connection.charge(wire::CreditType::bytes, wire::cost_in_bytes(payload.size()));
    return true;
}

/// The usual case: a plain receive has room for the message, and its completion goes straight to
/// the caller of poll. False, with nothing changed, in any other. The caller charges for it.
[[gnu::always_inline]] inline bool deliver_directly(MatchScope &scope, MatchQueues &queues,
                                                    Receive &receive, PeerId source,
                                                    const wire::Label &label, Bytes payload)
{
    Completions &to = scope.received;
    if (receive.role != Receive::Role::plain || receive.buffer.size() < payload.size() ||
        to.direct == to.direct_end) [[unlikely]]
        return false;
    void *buffer = receive.buffer.contiguous();
    *to.direct++ = {.context = receive.context,
                    .buffer = buffer,
                    .length = payload.size(),
                    .lost = 0,
                    .tag = label.tag,
                    .data = label.data,
                    .peer = static_cast<weft_peer>(source),
                    .flags = WEFT_RECV | label.flags,
                    .status = WEFT_OK};
    scope.withdraw(queues, receive);
    --scope.receives_pending;
    scope.engine.blocks.give_back(&receive);
    copy_bytes(buffer, payload.data(), payload.size());
    return true;
}

} // namespace weft::proto
