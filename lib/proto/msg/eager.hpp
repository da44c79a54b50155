// SPDX-License-Identifier: BSD-3-Clause
// A message in one frame. Inline: with matching, this is all of the small-message path.
#pragma once

#include "proto/msg/message.hpp"
#include "proto/msg/receive.hpp"

namespace weft::proto {

/// Whether a new message may be written at once, if the link has room for it.
inline bool may_send_eagerly(Connection &connection, std::size_t length)
{
    return length < connection.eager_below && connection.tx.backlog.empty() &&
           connection.balance(wire::CreditType::bytes).available >= wire::cost_in_bytes(length);
}

/// A receiver may be spinning on the first cache line. That is written last, so it moves only once.
[[gnu::noinline]] void fill_long_frame(std::byte *frame, wire::Label label, std::size_t length,
                                       auto fill)
{
    const std::size_t head = wire::head_size<wire::Eager>(&label);
    fill({frame + head + cache_line, length - cache_line}, cache_line);
    fill(wire::write_header(frame, &label, wire::Eager{}, length).first(cache_line), 0);
}

/// Writes a message; `fill(room, offset)` copies a part of the payload. The caller has made sure of
/// the credit, and of room in the open packet.
[[gnu::always_inline]] inline void write_eager(Connection &connection, const wire::Label &label,
                                               std::size_t length, auto &&fill)
{
    const std::size_t head = wire::head_size<wire::Eager>(&label);
    std::int64_t &credit = connection.balance(wire::CreditType::bytes).available;
    WEFT_ASSERT(credit >= wire::cost_in_bytes(length));
    WEFT_ASSERT(connection.channel->room().size() >= head + length);
    credit -= wire::cost_in_bytes(length);
    ++connection.sent.eager;
    std::byte *frame = connection.channel->room().data();
    connection.channel->commit(head + length);

    if (length <= cache_line) [[likely]]
        fill(wire::write_header(frame, &label, wire::Eager{}, length), 0);
    else // A copy of the whole label would go through memory on the other path too.
        fill_long_frame(frame, {label.tag, label.data, label.flags}, length, fill);
}

[[gnu::always_inline]] inline void write_eager(Connection &connection, const wire::Label &label,
                                               Bytes payload)
{
    write_eager(connection, label, payload.size(),
                [from = payload.data()](MutableBytes room, std::size_t offset) __attribute__((
                    always_inline)) { copy_bytes(room.data(), from + offset, room.size()); });
}

/// Has a message wait for its receive. False, with nothing changed, if memory is short.
bool keep_eager(Connection &from, wire::EagerFrame frame, std::uint64_t tag) noexcept;

/// Gives a message to the receive that was found for it, whose record then carries the completion.
/// False if that was a multi-receive buffer without room, and no other receive matches.
bool deliver_to_queue(Connection &from, wire::EagerFrame frame, std::uint64_t tag,
                      Receive &found) noexcept;

/// The record of a receive need not carry its completion to a poll that is reading its queue now.
/// False, with nothing changed, unless the receive is plain and nothing is ahead of the completion.
[[gnu::always_inline]] inline bool deliver_to_reader(Connection &from, wire::EagerFrame frame,
                                                     std::uint64_t tag, Receive &receive,
                                                     CompletionReader auto &reader)
{
    MatchScope &scope = from.scope;
    const Bytes payload = frame.payload();
    if (receive.role != Receive::Role::plain || payload.size() > receive.buffer.size()) [[unlikely]]
        return false;
    if (&scope.received != reader.queue || scope.received.count != 0) [[unlikely]]
        return false;
    void *target = receive.buffer.contiguous();
    if (!reader.take(describe_stored(receive.context, target, {tag, frame.data(), frame.flags},
                                     from.peer, payload.size()))) [[unlikely]]
        return false;
    count(scope.counters.recv, WEFT_OK);
    MatchScope &receiver = *scope.receiver;
    --receiver.receives_pending;
    receiver.withdraw(receiver.matcher(frame.flags), receive);
    from.engine.blocks.give_back(&receive);
    copy_bytes(target, payload.data(), payload.size());
    from.charge(wire::CreditType::bytes, wire::cost_in_bytes(payload.size()));
    return true;
}

} // namespace weft::proto
