// SPDX-License-Identifier: BSD-3-Clause
#include "proto/grant.hpp"

#include "proto/failure.hpp"
#include "proto/reassembly.hpp"
#include "proto/rendezvous.hpp"
#include "proto/send.hpp"

namespace weft::proto {

void queue_grant(Receive &receive)
{
    Connection &connection = *receive.message->connection;
    connection.replies.include(*receive.message);
    connection.wake();
}

bool write_grant(Receive &receive)
{
    Connection &connection = *receive.message->connection;
    const std::size_t wanted = receive.result.length;
    const std::size_t limit =
        receive.arrived + std::min(wanted - receive.arrived, connection.thresholds.grant_window);
    if (!connection.write(
            wire::Grant{receive.message->id, limit, wanted, receive.role == Receive::Role::sample}))
        return false;
    if (std::exchange(receive.granted, limit) == 0)
        connection.engine.granted.insert(receive);
    return true;
}

void on_data(Connection &connection, const wire::Data &data, Bytes piece)
{
    auto *receive = static_cast<Receive *>(
        connection.engine.granted.oldest(Engine::transfer_key(&connection, data.id)));
    if (!receive || data.offset != receive->arrived || piece.empty() ||
        piece.size() > receive->granted - receive->arrived) {
        violation(connection, "data that was not granted");
        return;
    }
    reassemble(*receive, piece);
    if (receive->granted < receive->result.length &&
        receive->granted - receive->arrived <= connection.thresholds.grant_window / 2)
        queue_grant(*receive);
}

void on_grant(Connection &connection, const wire::Grant &grant)
{
    Send *send = find_announced(connection, grant.id);
    if (!send)
        return;
    if (grant.limit <= send->granted || grant.limit > grant.wanted ||
        grant.wanted > send->buffer.size()) {
        violation(connection, "a grant outside the message");
        return;
    }
    send->granted = grant.limit;
    send->wanted = grant.wanted;
    send->sampled = grant.sample != 0;
    if (std::exchange(send->phase, Send::Phase::streaming) == Send::Phase::announced) {
        connection.awaiting.remove(*send);
        connection.streaming.push_back(*send);
    }
    connection.wake();
}

bool write_granted(Connection &connection)
{
    if (connection.is_unread)
        return true;
    std::size_t written = 0;
    while (Send *send = connection.streaming.front()) {
        const std::size_t before = send->sent;
        if (written >= max_bytes_per_poll ||
            !connection.write_payload(nullptr, wire::Data{send->id, before},
                                      send->buffer.segments(), send->sent, send->granted,
                                      send->trailer()))
            return false;
        written += send->sent - before;
        if (send->sent == send->wanted && !send->sampled) {
            ++connection.sent.granted;
            finish_announced(*send, WEFT_OK);
        } else if (send->sent == send->granted) {
            if (send->sent == send->wanted)
                send->sent = send->granted = 0;
            send->phase = Send::Phase::announced;
            connection.awaiting.push_back(*connection.streaming.pop_front());
        }
    }
    return true;
}

} // namespace weft::proto
