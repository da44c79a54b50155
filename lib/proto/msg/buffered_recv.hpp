// SPDX-License-Identifier: BSD-3-Clause
// Buffered receive. The start of each message is copied into a buffer of Weft's, as a prefix, and
// reported as a claimed message. Each peer's messages take their turn, so they are reported in
// order.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// Takes prefixes as far as messages are there and buffers are free.
void run_buffered_recv(Engine &engine);

/// Reports a prefix that has ended.
void lend(MatchScope &scope, Receive &prefix);

/// For closing: turns down the messages that wait for their turn.
void drop_awaiting_buffer(Connection &connection);

} // namespace weft::proto
