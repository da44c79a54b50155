// SPDX-License-Identifier: BSD-3-Clause
#include "proto/msg/buffered_recv.hpp"

#include "proto/msg/claim.hpp"
#include "proto/msg/cts.hpp"
#include "proto/msg/message.hpp"

namespace weft::proto {
namespace {

/// Null if the user holds all the buffers, or memory is short.
Receive *create_sample(MatchScope &scope, Message &message)
{
    BufferedRecvPool &buffered_recv = *scope.buffered_recv;
    void *lent = buffered_recv.buffers.in_use() < buffered_recv.most_lent
                     ? buffered_recv.buffers.take()
                     : nullptr;
    Claim *claim = lent ? scope.engine.create<Claim>() : nullptr;
    Receive *sample = claim ? scope.engine.create<Receive>() : nullptr;
    if (!sample) {
        if (claim)
            scope.engine.blocks.give_back(claim);
        if (lent)
            buffered_recv.buffers.give_back(lent);
        return nullptr;
    }
    claim->message = &message;
    claim->lent = lent;
    sample->role = Receive::Role::sample;
    sample->claim = claim;
    sample->context = nullptr;
    sample->buffer.set(lent, message.length <= buffered_recv.limit ? message.length
                                                                   : buffered_recv.minimum);
    describe_match(sample->result, *sample, message.label(), message.envelope.source,
                   message.length);
    return sample;
}

/// False if the oldest message has to wait.
bool sample_oldest(Connection &connection)
{
    Message &message = *connection.rx.unlent.front();
    if (connection.rx.sampling || (connection.rx.assembling == &message && !connection.failed()))
        return false;
    Receive *sample = create_sample(connection.scope, message);
    if (!sample)
        return false;
    connection.rx.unlent.pop_front();

    if (message.kind == Message::Kind::carried && connection.rx.assembling != &message) {
        drain_bounce_buffer(message, *sample);
    } else if (connection.failed()) {
        sample->result.status = connection.status;
    } else if (sample->result.length != 0) {
        connection.rx.sampling = true;
        begin_transfer(message, *sample);
        queue_cts(*sample);
        return true;
    }
    lend(connection.scope, *sample);
    return true;
}

} // namespace

void run_lending(Engine &engine)
{
    // One message from each peer in turn, until all that are left have to wait.
    for (const Connection *first_waiting = nullptr; engine.lending.front() != first_waiting;) {
        Connection &connection = *engine.lending.pop_front();
        if (sample_oldest(connection))
            first_waiting = nullptr;
        else if (!first_waiting)
            first_waiting = &connection;
        if (!connection.rx.unlent.empty())
            engine.lending.push_back(connection);
    }
}

[[gnu::noinline]] void lend(MatchScope &scope, Receive &sample)
{
    Claim &claim = *sample.claim;
    weft_completion &result = sample.result;
    claim.message->connection->rx.sampling = false;
    if (result.status == WEFT_OK || result.status == WEFT_ERR_TRUNCATED) {
        enter_claim(scope, claim);
        result.message = claim.handle;
        result.flags |= WEFT_CLAIM;
        result.status = WEFT_OK;
    } else {
        release(give_up(scope, claim));
        if (scope.is_dropped(sample))
            return scope.engine.blocks.give_back(&sample);
        count(scope.counters.recv, result.status);
        result.buffer = nullptr;
        result.length = result.lost = 0;
    }
    scope.received.push(sample);
}

void refuse_unlent(Connection &connection)
{
    Engine::Lending::exclude(connection);
    while (Message *message = connection.rx.unlent.pop_front()) {
        account(*message, -1);
        discard(*message, true);
    }
}

} // namespace weft::proto
