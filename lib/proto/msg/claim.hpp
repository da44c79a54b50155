// SPDX-License-Identifier: BSD-3-Clause
// Messages that the user has claimed. They count against the budget until they are given up.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// Gives the claim its handle. Its message is on no queue.
void enter_claim(MatchScope &scope, Claim &claim);

/// Null if the handle is stale, or not of this endpoint.
Claim *find_claim(MatchScope &scope, weft_message handle);

/// Ends a claim, entered or not, and returns its message, to be delivered or discarded.
Message &give_up(MatchScope &scope, Claim &claim);

/// For closing: turns down all claimed messages, and takes back completions that lend them.
void refuse_claimed(MatchScope &scope);

} // namespace weft::proto
