// SPDX-License-Identifier: BSD-3-Clause
// A message in one frame. Inline: with matching, this is all of the small-message path.
#pragma once

#include "proto/message.hpp"

namespace weft::proto {

inline bool fits_eagerly(const Connection &connection, const wire::Label &label, std::size_t length)
{
    return length < connection.eager_below &&
           wire::head_size<wire::Eager>(&label) + length <= connection.channel->packet_size();
}

/// Begins a message that fits eagerly, and returns where its payload goes. Null if the link has no
/// room. The caller has checked the credit.
inline std::byte *write_eager(Connection &connection, const wire::Label &label, std::size_t length)
{
    if (!connection.make_room(wire::head_size<wire::Eager>(&label) + length)) [[unlikely]]
        return nullptr;
    connection.balance(wire::Currency::bytes).available -= wire::cost_in_bytes(length);
    ++connection.sent.eager;
    return connection.append(&label, wire::Eager{}, length).data();
}

inline void on_eager(Connection &connection, const wire::Label &label, Bytes payload)
{
    if (!connection.charge(wire::Currency::bytes, wire::cost_in_bytes(payload.size()))) [[unlikely]]
        return;

    if (Receive *receive = connection.scope.match(label, connection.peer)) [[likely]] {
        describe_match(*receive, label, connection.peer, payload.size());
        if (receive->buffer.vector) [[unlikely]]
            scatter(receive->buffer.segments(), 0, payload);
        else
            copy_bytes(receive->buffer.whole.base, payload.data(), receive->result.length);
        connection.scope.complete(*receive);
    } else if (Message *message = create_message(connection, Message::Kind::carried, label,
                                                 payload.size(), payload.size())) {
        message->stash.append(payload);
        keep(*message);
    }
}

} // namespace weft::proto
