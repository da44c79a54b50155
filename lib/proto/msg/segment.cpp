// SPDX-License-Identifier: BSD-3-Clause
#include "proto/msg/segment.hpp"

#include "proto/failure.hpp"
#include "proto/msg/message.hpp"
#include "proto/msg/receive.hpp"

namespace weft::proto {

bool write_segments(Connection &connection, Send &send)
{
    WEFT_ASSERT(&send == connection.tx.backlog.front()); // Segments of two messages never mix.
    const std::size_t length = send.buffer.size();
    if (send.phase == Send::Phase::unsent) {
        const wire::Label label = send.label();
        send.sent = 0;
        if (!connection.write_payload(&label, wire::FirstSegment{length}, send.buffer.segments(),
                                      send.sent, length, send.trailer()))
            return false;
        connection.balance(wire::CreditType::bytes).available -= wire::cost_in_bytes(length);
        send.phase = Send::Phase::segmenting;
    }
    while (send.sent < length)
        if (!connection.write_payload(nullptr, wire::NextSegment{}, send.buffer.segments(),
                                      send.sent, length, send.trailer()))
            return false;
    ++connection.sent.segmented;
    return true;
}

static bool has_possible_length(Connection &connection, const wire::FirstSegment &first)
{
    return first.length != 0 &&
           first.length <=
               static_cast<std::uint64_t>(connection.issued(wire::CreditType::bytes).window);
}

std::size_t bytes_to_buffer(Connection &connection, const wire::Label &label,
                            const wire::FirstSegment &first)
{
    MatchQueues &queues = connection.scope.receiver_of(label.flags).matcher(label.flags);
    const auto *receive = static_cast<Receive *>(queues.posted.find({label.tag, connection.peer}));
    const bool is_taken = receive && (receive->role != Receive::Role::multi ||
                                      first.length <= receive->buffer.size());
    return is_taken || !has_possible_length(connection, first) ? 0 : first.length;
}

void on_first_segment(Connection &connection, const wire::Label &label,
                      const wire::FirstSegment &first, Bytes piece)
{
    if (connection.rx.segments_due != 0 || !has_possible_length(connection, first)) {
        violation(connection, "a first segment out of turn, or of an impossible length");
        return;
    }
    if (!connection.charge(wire::CreditType::bytes, wire::cost_in_bytes(first.length)))
        return;
    ++connection.stats.received_segmented;

    Message &message =
        create_message(connection, Message::Kind::with_payload, label, first.length, 0);
    connection.rx.assembling = &message;
    connection.rx.segments_due = first.length;
    if (Receive *receive = take_receive(connection.scope, label, connection.peer, first.length)) {
        deliver(message, *receive);
    } else {
        message.bounce.reserve(connection.engine.chunks, first.length);
        keep(message);
    }
    on_next_segment(connection, piece);
}

void on_next_segment(Connection &connection, Bytes piece)
{
    if (piece.empty() || piece.size() > connection.rx.segments_due) {
        violation(connection, "a segment that belongs to no message");
        return;
    }
    Message *message = connection.rx.assembling;
    connection.rx.segments_due -= piece.size();
    if (connection.rx.segments_due == 0)
        connection.rx.assembling = nullptr;

    if (!message) // It was discarded.
        return;
    if (!message->receive)
        return message->bounce.append(piece);
    reassemble(*message->receive, piece);
    end_if_whole(*message->receive);
}

} // namespace weft::proto
