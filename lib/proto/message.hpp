// SPDX-License-Identifier: BSD-3-Clause
// The life of a message that is not delivered by its first frame: it waits for a receive if it
// must, and then its protocol brings the bytes.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// Fills in the completion of a receive that takes this message.
inline void describe_match(weft_completion &result, const Receive &receive,
                           const wire::Label &label, PeerId source, std::size_t length)
{
    const std::size_t stored = std::min(length, receive.buffer.size());
    result.buffer = receive.buffer.start();
    result.context = receive.context;
    result.length = stored;
    result.lost = length - stored;
    result.tag = label.tag;
    result.data = label.data;
    result.peer = static_cast<weft_peer>(source);
    result.flags = WEFT_RECV | label.flags;
    result.status = stored == length ? WEFT_OK : WEFT_ERR_TRUNCATED;
}

/// A record with room for `stashed` bytes. Null, with the connection failed, if memory is short:
/// the link must be drained, and dropping the message would break the order.
Message *create_message(Connection &connection, Message::Kind kind, const wire::Label &label,
                        std::size_t length, std::size_t stashed);
void release(Message &message);

/// Delivers a new message if a receive matches it, and keeps it if not.
void arrive(Message &message);

/// Puts it on the unexpected queue, against the budget.
void keep(Message &message);

/// Takes it off that queue again.
void take(Message &message);

/// Gives a message to the receive that matched it.
void deliver(Message &message, Receive &receive);

/// Drops a message that was taken, and frees its sender if that waits.
void discard(Message &message, bool refused);

void begin_transfer(Message &message, Receive &receive);

/// Completes the receive with the status in its result, and returns the message that it had.
Message &end_transfer(Receive &receive);

} // namespace weft::proto
