// SPDX-License-Identifier: BSD-3-Clause
// The end of a connection. It fails at once; it is wound up when no copy is under way; and it is
// forgotten when the last of its unexpected messages has gone.
#pragma once

#include "proto/connection.hpp"

#include <string_view>

namespace weft::proto {

/// Only the first failure of a connection counts.
void fail(Connection &connection, const Error &error);
/// The same without telling the endpoint, which has no more use for the connection.
void retire(Connection &connection, Status status);

/// Fails it because the peer sent `what`. Returns false, so that a check can end with it.
[[gnu::cold]] bool violation(Connection &connection, std::string_view what);

/// Takes each failed connection as far towards its end as it can go now.
void tear_down_failed(Engine &engine);

/// Marks the channel behind the last message, unless that has been done.
void mark_messages(Connection &connection);

/// Whether the messages sent so far have arrived. Answers that followed them need not have.
bool confirm_delivery(Connection &connection);

} // namespace weft::proto
