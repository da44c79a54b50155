// SPDX-License-Identifier: BSD-3-Clause
// Reads and writes that a network card does. The initiator asks once for each key how its card can
// reach the region. The target closes a region without telling anyone: the card then refuses, and
// the access goes as a message (initiator.hpp), whose answer names the error.
#pragma once

#include "proto/send.hpp"

namespace weft::proto {

// The initiator.

/// For the oldest of the backlog. Empty if it is to go as a message.
std::optional<Step> offload(Connection &connection, RmaRequest &access);
void offload_ended(Connection &connection, RmaRequest &access, link::Transfer::State state);
void on_located(Connection &connection, const wire::Located &located, Bytes description);

// The target.

void on_locate(Connection &connection, const wire::Locate &locate);
/// False if the link has no room.
bool write_location(Connection &connection);

} // namespace weft::proto
