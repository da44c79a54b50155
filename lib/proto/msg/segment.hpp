// SPDX-License-Identifier: BSD-3-Clause
// A message that is sent at once, but in several packets.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// Writes as many segments as the link takes, and returns whether that was all of them.
/// The caller has checked the credit.
bool write_segments(Connection &connection, Send &send);

/// What a segmented message would need to be kept: nothing if a receive is sure to take it, or if
/// its length is impossible.
std::size_t bytes_to_buffer(Connection &connection, const wire::Label &label,
                            const wire::FirstSegment &first);
void on_first_segment(Connection &connection, const wire::Label &label,
                      const wire::FirstSegment &first, Bytes piece);
void on_next_segment(Connection &connection, Bytes piece);

} // namespace weft::proto
