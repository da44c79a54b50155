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

// The worker's side of the reassembly stage, which serves segmented and granted messages.

/// Has the next piece of a matched message copied to its place. The receive completes after the
/// last one.
void reassemble(Receive &receive, Bytes piece);

/// Finishes all jobs, or those that the stage's lcore has done. They point into a link's packets,
/// so that link is left alone until they are finished.
void run_reassembly(Engine &engine);

/// Waits for the stage's lcore, if it has one.
void finish_reassembly(Engine &engine);

} // namespace weft::proto
