// SPDX-License-Identifier: BSD-3-Clause
// A message that is sent at once, but in several packets.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// Writes as many segments as the link takes, and returns whether that was all of them.
/// The caller has checked the credit.
bool write_segments(Connection &connection, Send &send);

void on_first_segment(Connection &connection, const wire::Label &label,
                      const wire::FirstSegment &first, Bytes piece);
void on_next_segment(Connection &connection, Bytes piece);

} // namespace weft::proto
