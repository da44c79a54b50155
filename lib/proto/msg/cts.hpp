// SPDX-License-Identifier: BSD-3-Clause
// Rendezvous without remote reads: the receiver grants bytes, a window ahead of those that have
// come, and the sender streams them in packets.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

// The receiver.

void queue_cts(Receive &receive);
/// False if the link has no room.
bool write_cts(Receive &receive);
void on_data(Connection &connection, const wire::Data &data, Bytes piece);

// The sender.

void on_cts(Connection &connection, const wire::Cts &cts);
/// Returns false if granted bytes are left for later.
bool write_granted(Connection &connection);

} // namespace weft::proto
