// SPDX-License-Identifier: BSD-3-Clause
#include "proto/msg/message.hpp"
#include "proto/msg/receive.hpp"

namespace weft::proto {

void enter_claim(MatchScope &scope, Claim &claim)
{
    claim.handle = scope.engine.next_claim++;
    scope.claims.push_back(claim);
    scope.claims_by_handle.insert(claim);
}

Claim *find_claim(MatchScope &scope, weft_message handle)
{
    return scope.claims_by_handle.oldest({handle, 0});
}

Message &give_up(MatchScope &scope, Claim &claim)
{
    Message &message = *claim.message;
    if (decltype(scope.claims)::is_listed(claim)) {
        scope.claims.remove(claim);
        scope.claims_by_handle.remove(claim);
    }
    if (claim.lent)
        scope.buffered_recv->buffers.give_back(claim.lent);
    scope.engine.blocks.give_back(&claim);
    account(message, -1);
    return message;
}

void refuse_claimed(MatchScope &scope)
{
    if (scope.claims.empty())
        return;
    for (Operation &unread : scope.received.ready) {
        if ((unread.result.flags & WEFT_CLAIM) != 0 && find_claim(scope, unread.result.message)) {
            scope.received.remove(unread);
            scope.engine.blocks.give_back(&unread);
        }
    }
    for (Claim &claim : scope.claims)
        discard(give_up(scope, claim), true);
}

} // namespace weft::proto
