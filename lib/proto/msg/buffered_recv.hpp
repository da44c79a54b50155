// SPDX-License-Identifier: BSD-3-Clause
// Buffered receive. The start of each message is copied into a buffer of Weft's, as a sample, and
// reported as a claimed message. Each peer's messages take their turn, so they are reported in
// order.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// Takes samples as far as messages are there and buffers are free.
void run_lending(Engine &engine);

/// Reports a sample that has ended.
void lend(MatchScope &scope, Receive &sample);

/// For closing: turns down the messages that wait for their turn.
void refuse_unlent(Connection &connection);

} // namespace weft::proto
