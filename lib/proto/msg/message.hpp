// SPDX-License-Identifier: BSD-3-Clause
// The life of a message that is not delivered by its first frame: it waits for a receive if it
// must, and then its protocol brings the bytes.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// The completion of a receive that holds all of a message.
inline weft_completion describe_stored(void *context, void *buffer, const wire::Label &label,
                                       PeerId source, std::size_t length)
{
    return {.context = context,
            .buffer = buffer,
            .length = length,
            .lost = 0,
            .tag = label.tag,
            .data = label.data,
            .peer = static_cast<weft_peer>(source),
            .flags = WEFT_RECV | label.flags,
            .status = WEFT_OK};
}

/// Fills in the result of a receive that takes this message.
inline void describe_match(Receive &receive, const wire::Label &label, PeerId source,
                           std::size_t length)
{
    weft_completion &result = receive.result;
    result = describe_stored(receive.context, receive.buffer.start(), label, source, length);
    if (length > receive.buffer.size()) [[unlikely]] {
        result.length = receive.buffer.size();
        result.lost = length - result.length;
        result.status = WEFT_ERR_TRUNCATED;
    }
}

/// A record with room for `buffered` bytes, which reserve_for_arrival() has made sure of.
Message &create_message(Connection &connection, Message::Kind kind, const wire::Label &label,
                        std::size_t length, std::size_t buffered);
void release(Message &message);

/// Delivers a new message if a receive matches it, and keeps it if not.
void arrive(Message &message);

/// Counts a waiting message against the budget, or with a `sign` of -1 no longer.
void account(const Message &message, std::int64_t sign);

/// Has it wait, against the budget, for a receive or to be lent. False if an internal protocol has
/// consumed it instead.
bool keep(Message &message);

/// Takes it off the unexpected queue, and out of the budget.
void take(Message &message);

/// Copies what has come of a carried message, and returns how many bytes have.
std::size_t drain_bounce_buffer(Message &message, const Receive &receive);

/// Gives a message to the receive that matched it.
void deliver(Message &message, Receive &receive);

/// take() and deliver(), for a message in that queue.
void deliver_waiting(match::UnexpectedQueue &from, Message &message, Receive &receive);

/// Drops a message that was taken, and frees its sender if that waits.
void discard(Message &message, bool refused);

/// The same for one that is on no queue, but still counts against the budget.
inline void discard_kept(Message &message, bool refused)
{
    account(message, -1);
    discard(message, refused);
}

void begin_transfer(Message &message, Receive &receive);

/// Completes the receive with the status in its result, and returns the message that it had.
Message &end_transfer(Receive &receive);

/// The same for a transfer whose sender awaits no word of its end.
void end_transfer_and_release(Receive &receive);

} // namespace weft::proto
