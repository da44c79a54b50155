// SPDX-License-Identifier: BSD-3-Clause
// The sending side: the backlog, the choice of protocol, and the transmit stage.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// Operations that one connection holds back for lack of room or credit. Past it, posts try again.
inline constexpr std::size_t max_backlog = std::size_t{1} << 16;

/// How far the oldest of the backlog got. What ends a wait for the peer wakes the connection.
enum class Step { written, next_poll, awaits_peer };

/// Whether it goes without waiting for its receive, if there is credit.
inline bool is_eager(const Connection &connection, const Send &send)
{
    return send.buffer.size() < connection.thresholds.rendezvous_from &&
           (!send.is_revocable || send.buffer.size() <= WEFT_MAX_INJECT) &&
           send.level != Send::Level::delivered;
}

struct CreditCost {
    wire::CreditType credit_type;
    std::int64_t amount;
};

/// Bytes if it would carry its payload, unless those were refused; and else one announcement.
inline CreditCost credit_cost_of(Connection &connection, const Send &send)
{
    const CreditBalance &bytes = connection.balance(wire::CreditType::bytes);
    const std::int64_t cost = wire::cost_in_bytes(send.buffer.size());
    if (is_eager(connection, send) && (bytes.available >= cost || !bytes.refused))
        return {wire::CreditType::bytes, cost};
    return {wire::CreditType::announcements, 1};
}

/// Appends to the backlog, and writes what the link takes of it now, without flushing.
/// An inject is copied. On WEFT_AGAIN or an error the operation was not accepted.
Status enqueue(Connection &connection, Outgoing &operation, bool inject);

/// Points it at a copy of its bytes, of which it has WEFT_MAX_INJECT at most. False if memory is
/// short.
bool keep_copy(Engine &engine, Outgoing &operation);

/// Takes it off its list, and frees its copy.
void dequeue(Connection &connection, Outgoing &operation);

/// The same, and reports it; or, if its level asks for that, has it wait for the peer's word.
void complete(Connection &connection, Outgoing &operation, Status status);

/// Ends one hold on it. The last one reports it, with the first error.
void release(MatchScope &scope, SplitAccess &access, Status status);

/// Completes a send whose `lent_until` is set, once the channel no longer reads its buffer.
void complete_when_returned(Connection &connection, Send &send, Status status);

/// Completes an announced send, once nothing reads its buffer.
void finish_rendezvous_send(Send &send, Status status);

/// Ends the user's operations that a fence holds back.
void cancel_from_fence(Connection &connection);

/// Writes and flushes what each connection has to send.
void run_transmit(Engine &engine);
/// Moves all that `from` has queued, none of which has begun, and keeps the order of posting.
void merge_backlogs(Connection &from, Connection &into);

} // namespace weft::proto
