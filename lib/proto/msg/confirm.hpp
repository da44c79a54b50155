// SPDX-License-Identifier: BSD-3-Clause
// Word from the peer that it has dealt with our messages, for completion levels and fences.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// For a send that has all left, and is on no list.
void await_confirmation(Connection &connection, Send &send);

/// Whether every message so far is confirmed. If not, the peer is asked.
bool confirm_all(Connection &connection);

/// Writes the question and the answer that are due. False if the link has no room.
bool write_confirmations(Connection &connection);

void on_confirm(Connection &connection, const wire::Confirm &confirm);
void on_confirmed(Connection &connection, const wire::Confirmed &confirmed);

} // namespace weft::proto
