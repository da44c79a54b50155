// SPDX-License-Identifier: BSD-3-Clause
#include "proto/send.hpp"

#include "proto/failure.hpp"
#include "proto/fence.hpp"
#include "proto/msg/confirm.hpp"
#include "proto/msg/eager.hpp"
#include "proto/msg/rendezvous.hpp"
#include "proto/msg/segment.hpp"
#include "proto/msg/withdrawal.hpp"
#include "proto/rma/initiator.hpp"
#include "proto/rma/list_initiator.hpp"
#include "proto/rma/responder.hpp"

namespace weft::proto {
namespace {

using wire::CreditType;

/// Its place among all that the worker has queued. The record has no room to spare, and only a
/// receive loses bytes.
std::size_t &order_of(Outgoing &operation) { return operation.result.lost; }

bool must_be_accepted(const Outgoing &queued)
{
    return queued.is_unlimited || (queued.is_part && whole_of(queued).has_begun);
}

std::int64_t copy_cost(std::size_t length)
{
    return wire::cost_in_bytes(length) - wire::cost_in_bytes(0);
}

Step write_eager_or_segments(Connection &connection, Send &send)
{
    const std::size_t length = send.buffer.size();
    const wire::Label label = send.label();
    const std::size_t whole = wire::head_size<wire::Eager>(&label) + length + send.trailer();
    if (send.phase == Send::Phase::unsent && length < connection.eager_below &&
        whole <= connection.channel->packet_size()) {
        const auto fill = [&](MutableBytes room, std::size_t offset) {
            gather(room, send.buffer.segments(), offset);
        };
        if (!connection.make_room(whole))
            return Step::next_poll;
        write_eager(connection, label, length, fill);
    } else if (!write_segments(connection, send)) {
        return Step::next_poll;
    }
    complete(connection, send, WEFT_OK);
    return Step::written;
}

/// The protocol is chosen as late as this, when the credit is known.
Step write_send(Connection &connection, Send &send)
{
    if (send.phase == Send::Phase::segmenting)
        return write_eager_or_segments(connection, send);

    const auto [credit_type, amount] = credit_cost_of(connection, send);
    if (connection.balance(credit_type).available < amount)
        return request_credit(connection, credit_type, amount) ? Step::awaits_peer
                                                               : Step::next_poll;
    if (credit_type == CreditType::bytes)
        return write_eager_or_segments(connection, send);
    if (!write_rts(connection, send))
        return Step::next_poll;
    connection.stats.announced_for_credit += is_eager(connection, send) ? 1U : 0U;
    --connection.tx.backlog_length;
    connection.tx.awaiting.push_back(*connection.tx.backlog.pop_front());
    return Step::written;
}

Step write_next(Connection &connection, Outgoing &oldest)
{
    WEFT_ASSERT(&oldest == connection.tx.backlog.front() && oldest.is_in_backlog());
    if (connection.tx.peer_stopped_reading ||
        (connection.tx.is_paused && oldest.phase == Outgoing::Phase::unsent))
        return Step::awaits_peer;
    const Fence fence = oldest.fenced ? check_fence(connection, oldest) : Fence::passed;
    if (fence == Fence::waits)
        return Step::awaits_peer;
    if (fence == Fence::failed) {
        complete(connection, oldest, WEFT_ERR_FENCE);
        return Step::written;
    }
    oldest.fenced = false;
    return oldest.is_send() ? write_send(connection, static_cast<Send &>(oldest))
                            : write_rma_request(connection, static_cast<RmaRequest &>(oldest));
}

/// False if something is left for the next poll.
bool write_backlog(Connection &connection)
{
    Step step = Step::written;
    for (std::size_t copied = 0; step == Step::written && !connection.tx.backlog.empty();) {
        if (copied >= max_direct_bytes)
            return false;
        Outgoing &oldest = *connection.tx.backlog.front();
        copied += oldest.is_send() ? 0 : oldest.result.length;
        step = write_next(connection, oldest);
    }
    return step != Step::next_poll;
}

/// False if something is left for the next poll.
bool transmit(Connection &connection)
{
    WEFT_ASSERT(!connection.failed());
    WEFT_ASSERT(connection.tx.backlog.empty() == (connection.tx.backlog_length == 0));
    // Before answers join them: only messages count as lost if the peer goes.
    mark_messages(connection);
    const bool reads_started = start_reads(connection);
    bool all_written = write_due_credit(connection) && write_replies(connection) &&
                       write_confirmations(connection) && write_location(connection) &&
                       write_withdrawals(connection);
    // Each of these can keep a link full for ever, so they take turns to go first.
    constexpr std::array bulk_writers = {write_backlog, write_rma_responses, write_granted};
    const std::size_t first = connection.tx.turn++;
    for (std::size_t at = 0; at < bulk_writers.size(); ++at)
        all_written &= bulk_writers[(first + at) % bulk_writers.size()](connection);
    connection.channel->flush();
    return reads_started && all_written;
}

} // namespace

bool keep_copy(Engine &engine, Outgoing &operation)
{
    UserBuffer &buffer = operation.buffer;
    BounceBuffer &copy = operation.copy;
    if (!copy.reserve(engine.chunks, buffer.size()))
        return false;
    for_each_piece(buffer.segments(), 0, buffer.size(), [&](Bytes piece) { copy.append(piece); });

    std::array<weft_segment, WEFT_MAX_SEGMENTS> pieces;
    std::size_t count = 0;
    copy.for_each_piece(
        [&](std::size_t, MutableBytes piece) { pieces[count++] = {piece.data(), piece.size()}; });
    if (!engine.assign(buffer, std::span(pieces).first(count))) {
        copy.release(engine.chunks);
        return false;
    }
    engine.inject_budget -= copy_cost(buffer.size());
    return true;
}

Status enqueue(Connection &connection, Outgoing &operation, bool inject)
{
    WEFT_ASSERT(!connection.failed());
    const bool is_full =
        connection.tx.backlog_length >= max_backlog ||
        (inject && copy_cost(operation.buffer.size()) > connection.engine.inject_budget);
    if (is_full && !must_be_accepted(operation))
        return WEFT_AGAIN;
    if (inject && !keep_copy(connection.engine, operation))
        return WEFT_ERR_RESOURCE;

    const bool first = connection.tx.backlog.empty();
    order_of(operation) = connection.engine.operations_queued++;
    connection.tx.backlog.push_back(operation);
    ++connection.tx.backlog_length;
    if (first && !write_backlog(connection)) {
        connection.stats.link_stalls += operation.is_send() ? 1U : 0U;
        connection.schedule_transmit();
    }
    return WEFT_QUEUED;
}

void dequeue(Connection &connection, Outgoing &operation)
{
    Engine &engine = connection.engine;
    if (operation.is_in_backlog())
        --connection.tx.backlog_length;
    else if (operation.is_send() && operation.phase != Outgoing::Phase::unanswered)
        end_rendezvous_send(static_cast<Send &>(operation));
    decltype(connection.tx.backlog)::remove(operation);
    order_of(operation) = 0;
    engine.inject_budget += copy_cost(operation.copy.reserved());
    operation.copy.release(engine.chunks);
}

void complete(Connection &connection, Outgoing &operation, Status status)
{
    // So that it stops a fence which was posted after an earlier part had failed.
    if (operation.is_part && status == WEFT_OK) [[unlikely]]
        status = whole_of(operation).result.status;
    if (status != WEFT_OK && (operation.result.flags & wire::Label::internal) == 0) [[unlikely]]
        fail_later_fences(connection, operation);
    dequeue(connection, operation);
    // The backlog may have been waiting for it, behind a fence or for room in the access window.
    if (!operation.is_in_backlog() && !connection.tx.backlog.empty())
        connection.schedule_transmit();
    if (status == WEFT_OK && operation.level != Send::Level::reusable) {
        operation.level = Send::Level::reusable;
        await_confirmation(connection, static_cast<Send &>(operation));
        return;
    }
    if (ByteProducer *pages = operation.buffer.producer()) [[unlikely]]
        return end_list_transfer(connection, operation, static_cast<PageList &>(*pages), status);
    operation.result.status = status;
    if (status != WEFT_OK)
        operation.result.length = 0;
    MatchScope &scope = connection.scope;
    if (operation.result_parts != 0)
        scope.engine.blocks.give_back(static_cast<RmaRequest &>(operation).old_values);
    if (!operation.is_part) [[likely]]
        return scope.report(operation, *scope.sent, scope.counters.of(operation.result.flags));
    release(scope, whole_of(operation), status);
    scope.engine.destroy(operation);
}

void release(MatchScope &scope, SplitAccess &access, Status status)
{
    if (status != WEFT_OK && access.result.status == WEFT_OK) {
        access.result.status = status;
        access.result.length = 0;
        access.failed_in = &scope;
    }
    if (--access.holders != 0)
        return;
    delete access.list;
    scope.report(access, *scope.sent, scope.counters.of(access.result.flags));
}

void cancel_from_fence(Connection &connection)
{
    // All are marked first, or fail_later_fences() would walk the rest of the backlog for each.
    bool is_behind = false;
    for (Outgoing &queued : connection.tx.backlog) {
        is_behind |= queued.fenced;
        queued.fenced = is_behind && (queued.result.flags & wire::Label::internal) == 0;
    }
    for (Outgoing &queued : connection.tx.backlog)
        if (queued.fenced)
            complete(connection, queued, WEFT_ERR_CANCELED);
    connection.schedule_transmit();
}

void complete_when_returned(Connection &connection, Send &send, Status status)
{
    if (send.lent_until <= connection.tx.returned_until || send.is_revocable)
        return complete(connection, send, status);
    send.result.status = status;
    connection.tx.lent.remove(send);
    connection.tx.lent.push_back(send);
}

void finish_rendezvous_send(Send &send, Status status)
{
    Connection &connection = *send.connection;
    send.phase = Send::Phase::finished;
    send.lent_until = connection.tx.lent_until;
    if (send.jobs != 0) {
        send.result.status = status;
        connection.tx.awaiting.remove(send);
        connection.tx.awaiting.push_back(send);
    } else if (send.level != Send::Level::reusable) {
        complete(connection, send, status); // Its Confirm must follow its last byte at once.
    } else {
        complete_when_returned(connection, send, status);
    }
}

void merge_backlogs(Connection &from, Connection &into)
{
    Outgoing *place = nullptr;
    for (Outgoing &moved : from.tx.backlog) {
        for (Outgoing *next = place ? into.tx.backlog.after(*place) : into.tx.backlog.front();
             next && (next->phase != Outgoing::Phase::unsent || order_of(*next) < order_of(moved));
             next = into.tx.backlog.after(*next))
            place = next;
        if (moved.fenced) {
            moved.follows_failure |= moved.failures_at_post != from.tx.failures;
            moved.failures_at_post = into.tx.failures;
        }
        from.tx.backlog.remove(moved);
        into.tx.backlog.insert_after(std::exchange(place, &moved), moved);
    }
    into.tx.backlog_length += std::exchange(from.tx.backlog_length, 0);
    into.schedule_transmit();
}

void run_transmit(Engine &engine)
{
    // Taken off the list first, since one writer may wake the connection for another.
    const Connection *last = engine.transmitting.back();
    for (Connection *connection = nullptr; connection != last;) {
        connection = engine.transmitting.pop_front();
        if (!transmit(*connection))
            connection->schedule_transmit();
    }
}

} // namespace weft::proto
