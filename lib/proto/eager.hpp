// SPDX-License-Identifier: BSD-3-Clause
// A message in one frame. Inline: with matching, this is all of the small-message path.
#pragma once

#include "proto/message.hpp"
#include "proto/receive.hpp"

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
    const std::size_t head = wire::head_size<wire::Eager>(&label);
    if (!connection.make_room(head + length)) [[unlikely]]
        return false;
    const Room frame = connection.channel->room().first(head + length);
    connection.channel->commit(frame.size());
    connection.balance(wire::Currency::bytes).available -= wire::cost_in_bytes(length);
    ++connection.sent.eager;

    // A receiver may be spinning on the first cache line. Written last, that changes hands once.
    const std::size_t front = std::min(length, cache_line);
    if (length > front)
        fill(frame.subspan(head + front), front);
    wire::write_head(frame.data(), &label, wire::Eager{}, length);
    fill(frame.subspan(head, front), 0);
    return true;
}

[[gnu::noinline]] inline bool deliver_eager_slowly(Connection &connection, wire::Label label,
                                                   Bytes payload)
{
    Receive *receive = take_receive(connection.scope, label, connection.peer, payload.size());
    if (!receive)
        return false;
    describe_match(receive->result, *receive, label, connection.peer, payload.size());
    scatter(receive->buffer.segments(), 0, payload);
    complete(connection.scope, *receive);
    return true;
}

/// False if no receive takes it.
[[gnu::always_inline]] inline bool deliver_eager(Connection &connection, const wire::Label &label,
                                                 Bytes payload)
{
    Scope &scope = connection.scope;
    Matcher &queues = scope.matcher(label.flags);
    auto *receive = static_cast<Receive *>(queues.posted.find({label.tag, connection.peer}));
    if (!receive) [[unlikely]]
        return false;

    // In the usual case the completion goes straight to the caller of poll.
    Completions &to = scope.received;
    if (to.direct != to.direct_end && receive->role == Receive::Role::plain) [[likely]] {
        scope.withdraw(queues, *receive);
        weft_completion &outcome = *to.direct++;
        describe_match(outcome, *receive, label, connection.peer, payload.size());
        --scope.receives_pending;
        scope.engine.blocks.give_back(receive);
        copy_bytes(outcome.buffer, payload.data(), outcome.length);
    } else if (!deliver_eager_slowly(connection, label, payload)) {
        return false;
    }
    connection.charge(wire::Currency::bytes, wire::cost_in_bytes(payload.size()));
    return true;
}

[[gnu::noinline]] inline void keep_eager(Connection &connection, wire::Label label, Bytes payload)
{
    const std::size_t length = payload.size();
    if (!connection.charge(wire::Currency::bytes, wire::cost_in_bytes(length)))
        return;
    if (Message *message =
            create_message(connection, Message::Kind::carried, label, length, length)) {
        message->stash.append(payload);
        keep(*message);
    }
}

} // namespace weft::proto
