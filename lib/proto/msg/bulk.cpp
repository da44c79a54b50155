// SPDX-License-Identifier: BSD-3-Clause
// Granted bytes on a channel that reads them from the sender's buffer, and stores them in the
// receiver's, without copies in between.
#include "proto/msg/rendezvous.hpp"
#include "proto/send.hpp"

namespace weft::proto {
namespace {

static_assert(wire::head_size<wire::Data>() == link::bulk_head_size &&
              wire::head_size<wire::Placed>() == link::bulk_head_size);

/// As much of that range as lies in one segment.
MutableBytes first_piece(Segments segments, std::size_t offset, std::size_t length)
{
    for (const weft_segment &segment : segments) {
        if (offset < segment.length)
            return {static_cast<std::byte *>(segment.base) + offset,
                    std::min(length, segment.length - offset)};
        offset -= segment.length;
    }
    return {};
}

wire::Data data_in(Bytes head)
{
    return wire::load_once<wire::Data>(&head[sizeof(wire::FrameHeader)]);
}

class Sink final : public link::BulkSink {
    std::byte *locate(link::Channel &channel, Bytes head, std::size_t length, Trust trust) override
    {
        Connection &connection = Connection::of(channel);
        const auto header = wire::load_once<wire::FrameHeader>(head.data());
        const wire::Data data = data_in(head);
        // A user who has given the copies an lcore of their own gets them there.
        if (header.type != wire::FrameType::data || header.length != sizeof data + length ||
            connection.engine.reassembly.is_placed())
            return nullptr;
        const Receive *receive = find_granted(connection, data.id);
        if (!receive || receive->role == Receive::Role::prefix || receive->buffer.consumer() ||
            data.offset > receive->granted || length > receive->granted - data.offset)
            return nullptr;
        if (data.offset < (trust == Trust::verified
                               ? receive->arrived
                               : std::max(receive->arrived, receive->message->placed_end)))
            return nullptr;
        const MutableBytes target = first_piece(receive->buffer.segments(), data.offset, length);
        return target.size() == length ? target.data() : nullptr;
    }

    void note_placed(link::Channel &channel, MutableBytes head, std::size_t length) override
    {
        const wire::Data data = data_in(head);
        Message &message = *find_granted(Connection::of(channel), data.id)->message;
        message.placed_end = std::max(message.placed_end, data.offset + length);
        wire::write_header(head.data(), nullptr,
                           wire::Placed{data.id, placed_piece(message, data.offset, length)}, 0);
    }

    void on_returned(link::Channel &channel, std::uint64_t position) override
    {
        Connection &connection = Connection::of(channel);
        connection.tx.returned_until = std::max(connection.tx.returned_until, position);
        for (Send &send : connection.tx.lent) {
            if (send.lent_until > position)
                break;
            complete(connection, send, send.result.status);
        }
    }
};

} // namespace

link::BulkSink &bulk_sink()
{
    static constinit Sink sink;
    return sink;
}

bool write_data(Connection &connection, Send &send)
{
    link::Channel &channel = *connection.channel;
    const wire::Data data{send.id, send.sent};
    if (ByteProducer *producer = send.buffer.producer())
        return connection.write_payload(nullptr, data, producer, send.sent, send.granted);
    const std::size_t left = send.granted - send.sent;
    const std::size_t fits = channel.packet_size() - link::bulk_head_size;
    // An inject's copy is freed with its last byte, even if the send then awaits a confirmation.
    const bool may_lend = channel.borrows && !send.is_revocable && send.copy.reserved() == 0;
    const Bytes piece =
        may_lend ? first_piece(send.buffer.segments(), send.sent, std::min(left, fits)) : Bytes();
    // Short pieces are cheaper to copy into one packet, and a Confirm shares that of the last byte.
    if (piece.size() < fits / 2 || send.prefix_only ||
        (piece.size() == left && send.trailer() != 0))
        return connection.write_payload(nullptr, data, send.buffer.segments(), send.sent,
                                        send.granted, send.trailer());
    std::array<std::byte, link::bulk_head_size> head;
    wire::write_header(head.data(), nullptr, data, piece.size());
    const std::uint64_t position = channel.lend(head, piece);
    if (position == 0)
        return false;
    connection.tx.lent_until = position;
    send.sent += piece.size();
    return true;
}

} // namespace weft::proto
