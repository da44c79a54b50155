// SPDX-License-Identifier: BSD-3-Clause
// The sending side: the choice of protocol, the backlog, and the transmit stage.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// Sends that one connection holds back for lack of room or credit. Past it, posts try again.
inline constexpr std::size_t max_backlog = std::size_t{1} << 16;

/// Appends a send to the backlog, and writes what the link takes of it now, without flushing.
/// An inject that has to wait is copied. On WEFT_AGAIN or an error the send was not accepted.
Status queue_send(Connection &connection, Send &send, bool inject);

/// Takes it off its list, and reports it.
void complete_send(Connection &connection, Send &send, Status status);

/// Completes an announced send, once no stage job reads its buffer.
void finish_announced(Send &send, Status status);

/// Writes and flushes what each connection has to send.
void run_transmit(Engine &engine);

} // namespace weft::proto
