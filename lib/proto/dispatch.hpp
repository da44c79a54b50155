// SPDX-License-Identifier: BSD-3-Clause
// The match stage: from a link's packets to the protocols.
#pragma once

#include "link/link.hpp"

#include <span>

namespace weft::proto {

/// What to do at a small message that finds no receive. An application that has receives to reap
/// is about to post more, and until then the message is better left in the link than copied out:
/// copying would put a receiver that is a little behind further behind, until its budget is gone.
enum class OnUnexpected { keep, pause_after_a_match, pause };

/// Returns what is left of the burst after a pause, with the first packet cut to its rest. A
/// frame that has to wait for memory (pushback.hpp) is a pause too, whatever `on_unexpected` says.
std::span<link::Packet> dispatch(std::span<link::Packet> burst, OnUnexpected on_unexpected);

} // namespace weft::proto
