// SPDX-License-Identifier: BSD-3-Clause
// Granted bytes: the CTS, and the frames that answer it.
#include "proto/failure.hpp"
#include "proto/msg/message.hpp"
#include "proto/msg/rendezvous.hpp"
#include "proto/msg/segment.hpp"
#include "proto/msg/withdrawal.hpp"
#include "proto/send.hpp"

namespace weft::proto {

void queue_cts(Receive &receive)
{
    Connection &connection = *receive.message->connection;
    connection.rx.replies.include(*receive.message);
    connection.schedule_transmit();
}

bool write_cts(Receive &receive)
{
    Connection &connection = *receive.message->connection;
    const std::size_t wanted = receive.result.length;
    WEFT_ASSERT(receive.arrived <= receive.granted && receive.granted <= wanted);
    const std::size_t limit =
        receive.arrived + std::min(wanted - receive.arrived, connection.thresholds.grant_window);
    if (!connection.write(
            wire::Cts{receive.message->id, limit, wanted, receive.role == Receive::Role::prefix}))
        return false;
    if (std::exchange(receive.granted, limit) == 0) {
        // A prefix is never placed, and its message is matched again.
        if (receive.role != Receive::Role::prefix)
            receive.message->placed_end = 0;
        // The step is large, so that no offset makes up for the difference between two nonces.
        receive.message->nonce = connection.engine.last_nonce += 0x9e3779b9;
        connection.engine.granted.insert(receive);
    }
    return true;
}

Receive *find_granted(Connection &connection, wire::TransferId id)
{
    return static_cast<Receive *>(
        connection.engine.granted.oldest(Engine::transfer_key(&connection, id)));
}

static void grant_more(Receive &receive)
{
    if (receive.granted < receive.result.length &&
        receive.granted - receive.arrived <=
            receive.message->connection->thresholds.grant_window / 2)
        queue_cts(receive);
}

void on_data(Connection &connection, const wire::Data &data, Bytes piece)
{
    Receive *receive = find_granted(connection, data.id);
    if (!receive || data.offset != receive->arrived || piece.empty() ||
        piece.size() > receive->granted - receive->arrived) {
        violation(connection, "data that was not granted");
        return;
    }
    reassemble(*receive, piece);
    grant_more(*receive);
    end_if_whole(*receive);
}

void on_placed(Connection &connection, const wire::Placed &placed)
{
    Receive *receive = find_granted(connection, placed.id);
    // Another offset or nonce gives an impossible length.
    const std::uint64_t length =
        receive ? placed.piece - placed_piece(*receive->message, receive->arrived, 0) : 0;
    if (length == 0 || length > UINT16_MAX || length > receive->granted - receive->arrived) {
        violation(connection, "data that was not granted");
        return;
    }
    receive->arrived += length;
    grant_more(*receive);
    end_if_whole(*receive);
}

void on_cts(Connection &connection, const wire::Cts &cts)
{
    Send *send = find_rendezvous_send(connection, cts.id);
    if (!send)
        return;
    if (send->phase == Send::Phase::revoked)
        return abort_revoked(*send);
    if (cts.limit <= send->granted || cts.limit > cts.wanted || cts.wanted > send->buffer.size()) {
        violation(connection, "a grant outside the message");
        return;
    }
    send->granted = cts.limit;
    send->wanted = cts.wanted;
    send->prefix_only = cts.prefix != 0;
    if (std::exchange(send->phase, Send::Phase::streaming) == Send::Phase::announced) {
        connection.tx.awaiting.remove(*send);
        connection.tx.streaming.push_back(*send);
    }
    connection.schedule_transmit();
}

bool write_granted(Connection &connection)
{
    if (connection.tx.peer_stopped_reading)
        return true;
    std::size_t written = 0;
    while (Send *send = connection.tx.streaming.front()) {
        WEFT_ASSERT(send->phase == Send::Phase::streaming);
        WEFT_ASSERT(send->sent < send->granted && send->granted <= send->wanted);
        if (send->buffer.producer() && send->jobs != 0) // A placed stage may still be calling it.
            return false;
        const std::size_t before = send->sent;
        if (written >= max_bytes_per_poll || !write_data(connection, *send))
            return false;
        written += send->sent - before;
        if (send->sent == send->wanted && !send->prefix_only) {
            connection.sent.granted += send->buffer.producer() ? 0U : 1U;
            finish_rendezvous_send(*send, WEFT_OK);
        } else if (send->sent == send->granted) {
            if (send->sent == send->wanted)
                send->sent = send->granted = 0;
            send->phase = Send::Phase::announced;
            connection.tx.awaiting.push_back(*connection.tx.streaming.pop_front());
        }
    }
    return true;
}

} // namespace weft::proto
