// SPDX-License-Identifier: BSD-3-Clause
#include "proto/rendezvous.hpp"

#include "proto/failure.hpp"
#include "proto/grant.hpp"
#include "proto/message.hpp"
#include "proto/offload.hpp"
#include "proto/send.hpp"
#include "runtime/valgrind.hpp"

namespace weft::proto {
namespace {

static_assert(link::max_description <= Chunk::capacity);

link::Ticket ticket_of(const Send &send)
{
    return link::Ticket{static_cast<std::uint64_t>(send.id)};
}

void assistance_ended(Send &send)
{
    if (send.jobs == 0 && send.phase == Send::Phase::finished)
        complete(*send.connection, send, send.result.status);
}

void read_ended(Receive &receive, link::Transfer::State state)
{
    if (state == link::Transfer::State::done) {
        mark_initialised(receive.buffer.segments(), receive.result.length);
        send_finish(end_transfer(receive));
    } else if (!receive.message->connection->failed()) {
        queue_grant(receive);
    }
}

} // namespace

bool write_announcement(Connection &connection, Send &send)
{
    const wire::Label label = send.label();
    std::array<std::byte, link::max_description> description;
    if (!connection.make_room(wire::head_size<wire::Announce>(&label) + description.size()))
        return false;
    // One that is announced only for lack of credit is cheaper to grant than to read.
    const bool worth_reading = send.buffer.size() >= connection.thresholds.rendezvous_from;
    send.id = wire::TransferId{connection.next_transfer++};
    const std::size_t described =
        worth_reading
            ? connection.channel->describe(ticket_of(send), send.buffer.segments(), description)
            : 0;
    connection.write(wire::Announce{send.buffer.size(), send.id},
                     Bytes(description).first(described), &label);
    --connection.balance(wire::Currency::announcements).available;

    send.phase = Send::Phase::announced;
    send.connection = &connection;
    send.sent = send.granted = 0;
    connection.engine.announced.insert(send);
    return true;
}

void end_announcement(Send &send)
{
    send.connection->engine.announced.remove(send);
    send.connection->channel->withdraw(ticket_of(send));
}

Send *find_announced(Connection &connection, wire::TransferId id)
{
    Send *send = connection.engine.announced.oldest(Engine::transfer_key(&connection, id));
    if (send && send->phase != Send::Phase::finished)
        return send;
    violation(connection, "an answer to a message that was not announced");
    return nullptr;
}

void on_invite(Connection &connection, const wire::Invite &invite, Bytes invitation)
{
    Send *send = find_announced(connection, invite.id);
    if (!send || connection.engine.rendezvous.full())
        return;
    if (link::Transfer *transfer = connection.channel->assist(invitation, send->buffer.segments()))
        submit(connection, *send, *transfer);
}

void on_finish(Connection &connection, const wire::Finish &finish)
{
    Send *send = find_announced(connection, finish.id);
    if (!send)
        return;
    if (finish.refused == 0)
        ++connection.sent.read;
    else
        connection.scope.refused_by(connection);
    send->level = Send::Level::reusable; // This is the word that the others wait for.
    finish_announced(*send, finish.refused != 0 ? WEFT_ERR_PEER_GONE : WEFT_OK);
}

void on_announce(Connection &connection, const wire::Label &label, const wire::Announce &announce,
                 Bytes description)
{
    if (description.size() > link::max_description) {
        violation(connection, "an announcement that is too long");
        return;
    }
    if (!connection.charge(wire::Currency::announcements, 1))
        return;
    ++connection.incidents.received_announced;
    Message &message = create_message(connection, Message::Kind::announced, label, announce.length,
                                      description.size());
    message.id = announce.id;
    message.stash.append(description);
    arrive(message);
}

void begin_rendezvous(Message &message, Receive &receive)
{
    Connection &connection = *message.connection;
    begin_transfer(message, receive);
    if (receive.result.length == 0) {
        send_finish(end_transfer(receive));
    } else if (message.stash.reserved() == 0) {
        queue_grant(receive);
    } else {
        connection.unread.push_back(message);
        start_reads(connection);
        connection.wake();
    }
}

bool start_reads(Connection &connection)
{
    while (Message *message = connection.unread.front()) {
        if (connection.engine.rendezvous.full())
            return false;
        Receive &receive = *message->receive;
        const link::Read read = connection.channel->read(
            message->stash.contiguous(), receive.buffer.segments(), receive.result.length);
        if (read.outcome == link::Read::Outcome::busy)
            return false;
        connection.unread.pop_front();
        if (read.outcome == link::Read::Outcome::unable) {
            queue_grant(receive);
            continue;
        }
        submit(connection, receive, *read.transfer);
        // At once, since this side starts to copy before the transmit stage runs. Without room for
        // the invitation it copies alone.
        if (!read.invitation.empty() &&
            connection.write(wire::Invite{message->id}, read.invitation))
            connection.channel->flush();
    }
    return true;
}

void send_finish(Message &message)
{
    Connection &connection = *message.connection;
    if (connection.failed()) {
        release(message);
        return;
    }
    connection.replies.push_back(message);
    connection.wake();
}

bool write_replies(Connection &connection)
{
    while (Message *message = connection.replies.front()) {
        if (message->receive) {
            if (!write_grant(*message->receive))
                return false;
            connection.replies.pop_front();
        } else {
            if (!connection.write(wire::Finish{message->id, message->refused}))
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
        job.transfer->release();
        --job.operation->jobs;
        --job.connection->jobs;
        if ((job.operation->result.flags & WEFT_SEND) != 0)
            assistance_ended(static_cast<Send &>(*job.operation));
        else if ((job.operation->result.flags & (WEFT_READ | WEFT_WRITE)) != 0)
            offload_ended(*job.connection, static_cast<Access &>(*job.operation), job.state);
        else
            read_ended(static_cast<Receive &>(*job.operation), job.state);
    });
}

} // namespace weft::proto
