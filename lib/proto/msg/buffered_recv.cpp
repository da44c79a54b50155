// SPDX-License-Identifier: BSD-3-Clause
#include "proto/msg/message.hpp"
#include "proto/msg/receive.hpp"
#include "proto/msg/rendezvous.hpp"

namespace weft::proto {
namespace {

/// Null if the user holds all the buffers, or memory is short.
Receive *create_prefix_receive(MatchScope &scope, Message &message)
{
    BufferedRecvPool &buffered_recv = *scope.buffered_recv;
    void *lent = buffered_recv.buffers.in_use() < buffered_recv.most_lent
                     ? buffered_recv.buffers.take()
                     : nullptr;
    Claim *claim = lent ? scope.engine.create<Claim>() : nullptr;
    Receive *prefix = claim ? scope.engine.create<Receive>() : nullptr;
    if (!prefix) {
        if (claim)
            scope.engine.blocks.give_back(claim);
        if (lent)
            buffered_recv.buffers.give_back(lent);
        return nullptr;
    }
    claim->message = &message;
    claim->lent = lent;
    prefix->role = Receive::Role::prefix;
    prefix->claim = claim;
    prefix->context = nullptr;
    prefix->buffer.set(lent, message.length <= buffered_recv.limit ? message.length
                                                                   : buffered_recv.minimum);
    describe_match(*prefix, message.label(), message.envelope.source, message.length);
    return prefix;
}

/// False if the oldest message has to wait.
bool buffer_oldest(Connection &connection)
{
    Message &message = *connection.rx.awaiting_buffer.front();
    if (connection.rx.fetching_prefix ||
        (connection.rx.assembling == &message && !connection.failed()))
        return false;
    Receive *prefix = create_prefix_receive(connection.scope, message);
    if (!prefix)
        return false;
    connection.rx.awaiting_buffer.pop_front();

    if (message.kind == Message::Kind::with_payload && connection.rx.assembling != &message) {
        drain_bounce_buffer(message, *prefix);
    } else if (connection.failed()) {
        prefix->result.status = connection.status;
    } else if (prefix->result.length != 0) {
        connection.rx.fetching_prefix = true;
        begin_transfer(message, *prefix);
        queue_cts(*prefix);
        return true;
    }
    lend(connection.scope, *prefix);
    return true;
}

} // namespace

void run_buffered_recv(Engine &engine)
{
    // One message from each peer in turn, until all that are left have to wait.
    for (const Connection *first_waiting = nullptr; engine.lending.front() != first_waiting;) {
        Connection &connection = *engine.lending.pop_front();
        if (buffer_oldest(connection))
            first_waiting = nullptr;
        else if (!first_waiting)
            first_waiting = &connection;
        if (!connection.rx.awaiting_buffer.empty())
            engine.lending.push_back(connection);
    }
}

[[gnu::noinline]] void lend(MatchScope &scope, Receive &prefix)
{
    Claim &claim = *prefix.claim;
    weft_completion &result = prefix.result;
    claim.message->connection->rx.fetching_prefix = false;
    if (result.status == WEFT_OK || result.status == WEFT_ERR_TRUNCATED) {
        enter_claim(scope, claim);
        result.message = claim.handle;
        result.flags |= WEFT_CLAIM;
        result.status = WEFT_OK;
    } else {
        release(give_up(scope, claim));
        if (scope.is_dropped(prefix))
            return scope.engine.blocks.give_back(&prefix);
        count(scope.counters.recv, result.status);
        result.buffer = nullptr;
        result.length = result.lost = 0;
    }
    scope.received.push(prefix);
}

void drop_awaiting_buffer(Connection &connection)
{
    Engine::Lending::exclude(connection);
    while (Message *message = connection.rx.awaiting_buffer.pop_front())
        discard_kept(*message, true);
}

} // namespace weft::proto
