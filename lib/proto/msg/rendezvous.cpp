// SPDX-License-Identifier: BSD-3-Clause
#include "proto/msg/rendezvous.hpp"

#include "proto/failure.hpp"
#include "proto/msg/message.hpp"
#include "proto/rma/initiator.hpp"
#include "proto/send.hpp"
#include "runtime/text.hpp"
#include "runtime/valgrind.hpp"

namespace weft::proto {
namespace {

static_assert(link::max_description <= Chunk::capacity);

link::RendezvousId rendezvous_id(const Send &send)
{
    return link::RendezvousId{static_cast<std::uint64_t>(send.id)};
}

void sender_copy_ended(Send &send)
{
    if (send.jobs == 0 && send.phase == Send::Phase::finished)
        finish_rendezvous_send(send, send.result.status);
}

void read_ended(Receive &receive, link::Transfer::State state)
{
    if (state == link::Transfer::State::done) {
        if (!receive.buffer.consumer())
            mark_initialised(receive.buffer.segments(), receive.result.length);
        send_fin(end_transfer(receive));
    } else if (state == link::Transfer::State::failed_partially && receive.buffer.consumer()) {
        // Starting again would show it those bytes twice.
        fail(*receive.message->connection,
             make_error(WEFT_ERR_PEER_GONE,
                        "its buffer can no longer be read; check whether it has exited"));
    } else if (!receive.message->connection->failed()) {
        queue_cts(receive);
    }
}

link::StartedCopy start_read(link::Channel &channel, const Receive &receive)
{
    const Bytes description = receive.message->bounce.contiguous();
    if (ByteConsumer *consumer = receive.buffer.consumer())
        return channel.read_for(description, *consumer, receive.result.length);
    return channel.read(description, receive.buffer.segments(), receive.result.length);
}

} // namespace

bool write_rts(Connection &connection, Send &send)
{
    WEFT_ASSERT(send.phase == Send::Phase::unsent);
    WEFT_ASSERT(connection.balance(wire::CreditType::announcements).available > 0);
    const wire::Label label = send.label();
    std::array<std::byte, link::max_description> description;
    if (!connection.make_room(wire::head_size<wire::Rts>(&label) + description.size()))
        return false;
    // One that is announced only for lack of credit is cheaper to grant than to read.
    const bool worth_reading =
        send.buffer.size() >= connection.thresholds.rendezvous_from && !send.is_revocable;
    send.id = wire::TransferId{connection.tx.next_transfer++};
    const std::size_t described =
        worth_reading ? connection.channel->pack_buffer(rendezvous_id(send), send.buffer.segments(),
                                                        description)
                      : 0;
    connection.write(wire::Rts{send.buffer.size(), send.id}, Bytes(description).first(described),
                     &label);
    --connection.balance(wire::CreditType::announcements).available;
    begin_rendezvous_send(connection, send);
    return true;
}

void begin_rendezvous_send(Connection &connection, Send &send)
{
    send.phase = Send::Phase::announced;
    send.connection = &connection;
    send.sent = send.granted = 0;
    connection.engine.announced.insert(send);
}

void end_rendezvous_send(Send &send)
{
    send.connection->engine.announced.remove(send);
    send.connection->channel->withdraw(rendezvous_id(send));
}

Send *find_rendezvous_send(Connection &connection, wire::TransferId id)
{
    Send *send = connection.engine.announced.oldest(Engine::transfer_key(&connection, id));
    if (send && send->phase != Send::Phase::finished)
        return send;
    violation(connection, "an answer to a message that was not announced");
    return nullptr;
}

void on_copy_invitation(Connection &connection, const wire::CopyInvitation &invite,
                        Bytes invitation)
{
    Send *send = find_rendezvous_send(connection, invite.id);
    if (!send || send->is_revocable || connection.engine.rendezvous.full())
        return;
    const UserBuffer &source = send->buffer;
    link::Channel &channel = *connection.channel;
    if (link::Transfer *transfer =
            source.producer() ? channel.assist_from(invitation, *source.producer(), source.size())
                              : channel.assist(invitation, source.segments()))
        submit(connection, *send, *transfer);
}

void on_fin(Connection &connection, const wire::Fin &fin)
{
    Send *send = find_rendezvous_send(connection, fin.id);
    if (!send)
        return;
    Status status = WEFT_OK;
    if (fin.refused == 0) {
        connection.sent.read += send->buffer.producer() ? 0U : 1U;
    } else if (fin.refused == std::uint64_t(wire::Fin::Refusal::withdrawn) && send->is_withdrawn) {
        status = WEFT_ERR_CANCELED;
    } else {
        status = WEFT_ERR_PEER_GONE;
        if (send->phase != Send::Phase::revoked)
            connection.scope.refused_by(connection);
    }
    send->level = Send::Level::reusable; // A FIN satisfies the higher levels too.
    finish_rendezvous_send(*send, status);
}

void on_rts(Connection &connection, const wire::Label &label, const wire::Rts &rts,
            Bytes description)
{
    if (description.size() > link::max_description) {
        violation(connection, "an announcement that is too long");
        return;
    }
    if (!connection.charge(wire::CreditType::announcements, 1))
        return;
    ++connection.stats.received_rendezvous;
    Message &message =
        create_message(connection, Message::Kind::announced, label, rts.length, description.size());
    message.id = rts.id;
    message.bounce.append(description);
    arrive(message);
}

void begin_rendezvous(Message &message, Receive &receive)
{
    Connection &connection = *message.connection;
    begin_transfer(message, receive);
    if (receive.result.length == 0) {
        send_fin(end_transfer(receive));
    } else if (message.bounce.reserved() == 0 && receive.role != Receive::Role::list) {
        queue_cts(receive);
    } else {
        connection.rx.pending_reads.push_back(message);
        start_reads(connection);
        connection.schedule_transmit();
    }
}

bool start_reads(Connection &connection)
{
    while (Message *message = connection.rx.pending_reads.front()) {
        Receive &receive = *message->receive;
        // A list's bytes come only if its sender gets the invitation.
        if (connection.engine.rendezvous.full() ||
            (receive.role == Receive::Role::list && !connection.make_room(link::min_packet_size)))
            return false;
        const link::StartedCopy read = start_read(*connection.channel, receive);
        if (read.outcome == link::StartedCopy::Outcome::busy)
            return false;
        connection.rx.pending_reads.pop_front();
        if (read.outcome == link::StartedCopy::Outcome::unable) {
            queue_cts(receive);
            continue;
        }
        submit(connection, receive, *read.transfer);
        // At once, since this side starts to copy before the transmit stage runs. Without room for
        // the invitation it copies alone.
        if (!read.invitation.empty() &&
            connection.write(wire::CopyInvitation{message->id}, read.invitation))
            connection.channel->flush();
    }
    return true;
}

void send_fin(Message &message)
{
    Connection &connection = *message.connection;
    if (connection.failed()) {
        release(message);
        return;
    }
    connection.rx.replies.push_back(message);
    connection.schedule_transmit();
}

bool write_replies(Connection &connection)
{
    while (Message *message = connection.rx.replies.front()) {
        if (message->receive) {
            if (!write_cts(*message->receive))
                return false;
            connection.rx.replies.pop_front();
        } else {
            if (!connection.write(wire::Fin{message->id, std::uint64_t(message->refused)}))
                return false;
            release(*message);
        }
    }
    return true;
}

void submit(Connection &connection, Operation &operation, link::Transfer &transfer)
{
    ++operation.jobs;
    ++connection.jobs;
    connection.engine.rendezvous.submit(
        {&connection, &operation, &transfer, link::Transfer::State::running});
}

void run_rendezvous(Engine &engine)
{
    engine.rendezvous.advance();
    engine.rendezvous.collect([](const RendezvousJob &job) {
        WEFT_ASSERT(job.operation->jobs != 0 && job.connection->jobs != 0);
        job.transfer->release();
        --job.operation->jobs;
        --job.connection->jobs;
        if ((job.operation->result.flags & WEFT_SEND) != 0)
            sender_copy_ended(static_cast<Send &>(*job.operation));
        else if ((job.operation->result.flags & (WEFT_READ | WEFT_WRITE)) != 0)
            offload_ended(*job.connection, static_cast<RmaRequest &>(*job.operation), job.state);
        else
            read_ended(static_cast<Receive &>(*job.operation), job.state);
    });
}

} // namespace weft::proto
