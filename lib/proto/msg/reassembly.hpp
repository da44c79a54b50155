// SPDX-License-Identifier: BSD-3-Clause
// The worker's side of the reassembly stage, which serves segmented and granted messages.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// Has the next piece of a matched message copied to its place. The receive completes after the
/// last one.
void reassemble(Receive &receive, Bytes piece);

/// Finishes all jobs, or those that the stage's lcore has done. They point into a link's packets,
/// so that link is left alone until they are finished.
void run_reassembly(Engine &engine);

/// Waits for the stage's lcore, if it has one.
void finish_reassembly(Engine &engine);

} // namespace weft::proto
