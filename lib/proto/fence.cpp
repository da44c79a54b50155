// SPDX-License-Identifier: BSD-3-Clause
#include "proto/fence.hpp"

#include "proto/msg/confirm.hpp"

namespace weft::proto {
namespace {

/// Errors are rare, so this searches for one, and reading completions costs nothing for it.
bool has_unread_error(MatchScope &scope, PeerId peer)
{
    bool &has_failures = scope.routes[slot_of(peer)].has_failures;
    const auto &unread = scope.sent->ready;
    for (const Operation *at = has_failures ? unread.back() : nullptr; at;
         at = unread.before(*at)) {
        if (is_failure_of(scope, *at) && PeerId{at->result.peer} == peer)
            return true;
    }
    return has_failures = false;
}

} // namespace

bool is_failure_of(const MatchScope &scope, const Operation &unread)
{
    const bool is_outgoing = (unread.result.flags & (WEFT_SEND | WEFT_READ | WEFT_WRITE)) != 0;
    return unread.result.status != WEFT_OK && is_outgoing && unread.failed_in == &scope;
}

void set_fence(Connection &connection, Outgoing &operation)
{
    operation.fenced = true;
    operation.follows_failure = has_unread_error(connection.scope, connection.peer);
    operation.failures_at_post = connection.tx.failures;
}

Fence check_fence(Connection &connection, const Outgoing &operation)
{
    if (connection.has_outstanding())
        return Fence::waits;
    if (operation.follows_failure || operation.failures_at_post != connection.tx.failures)
        return Fence::failed;
    return confirm_all(connection) ? Fence::passed : Fence::waits;
}

void fail_all_fences(Connection &connection)
{
    connection.scope.routes[slot_of(connection.peer)].has_failures = true;
    ++connection.tx.failures;
}

void fail_later_fences(Connection &connection, Outgoing &failed)
{
    MatchScope &scope = connection.scope;
    failed.failed_in = &scope;
    if (!failed.is_in_backlog() || &failed == connection.tx.backlog.front() || connection.failed())
        return fail_all_fences(connection);
    scope.routes[slot_of(connection.peer)].has_failures = true;
    // It was canceled in the middle of the backlog, so the fences before it must not fail. Only the
    // next one is marked: its own failure fails the later ones.
    Outgoing *next = connection.tx.backlog.after(failed);
    while (next && !next->fenced)
        next = connection.tx.backlog.after(*next);
    if (next)
        next->follows_failure = true;
}

} // namespace weft::proto
