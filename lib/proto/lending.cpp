// SPDX-License-Identifier: BSD-3-Clause
#include "proto/lending.hpp"

#include "proto/claim.hpp"
#include "proto/grant.hpp"
#include "proto/message.hpp"

namespace weft::proto {
namespace {

/// Null if the user holds all the buffers, or memory is short.
Receive *create_sample(Scope &scope, Message &message)
{
    Library &library = *scope.library;
    void *lent = library.buffers.in_use() < library.most_lent ? library.buffers.take() : nullptr;
    Claim *claim = lent ? scope.engine.create<Claim>() : nullptr;
    Receive *sample = claim ? scope.engine.create<Receive>() : nullptr;
    if (!sample) {
        if (claim)
            scope.engine.blocks.give_back(claim);
        if (lent)
            library.buffers.give_back(lent);
        return nullptr;
    }
    claim->message = &message;
    claim->lent = lent;
    sample->role = Receive::Role::sample;
    sample->claim = claim;
    sample->context = nullptr;
    sample->buffer.set(lent, message.length <= library.limit ? message.length : library.minimum);
    describe_match(sample->result, *sample, message.label(), message.envelope.source,
                   message.length);
    return sample;
}

/// False if the oldest message has to wait.
bool sample_oldest(Connection &connection)
{
    Message &message = *connection.unlent.front();
    if (connection.sampling || (connection.assembling == &message && !connection.failed()))
        return false;
    Receive *sample = create_sample(connection.scope, message);
    if (!sample)
        return false;
    connection.unlent.pop_front();

    if (message.kind == Message::Kind::carried && connection.assembling != &message) {
        unstash(message, *sample);
    } else if (connection.failed()) {
        sample->result.status = connection.status;
    } else if (sample->result.length != 0) {
        connection.sampling = true;
        begin_transfer(message, *sample);
        queue_grant(*sample);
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
        if (!connection.unlent.empty())
            engine.lending.push_back(connection);
    }
}

[[gnu::noinline]] void lend(Scope &scope, Receive &sample)
{
    Claim &claim = *sample.claim;
    weft_completion &result = sample.result;
    claim.message->connection->sampling = false;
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
    while (Message *message = connection.unlent.pop_front()) {
        account(*message, -1);
        discard(*message, true);
    }
}

} // namespace weft::proto
