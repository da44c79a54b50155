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

/// Copies the next piece of a matched message to its place, or has the stage's lcore do so.
void reassemble(Receive &receive, Bytes piece);

/// Completes the receive if all its bytes are in place.
void end_if_whole(Receive &receive);

/// Finishes the jobs that the stage's lcore has done. They point into a link's packets, so that
/// link is left alone until they are finished.
void run_reassembly(Engine &engine);

/// Waits for the stage's lcore, if it has one.
void finish_reassembly(Engine &engine);

} // namespace weft::proto
