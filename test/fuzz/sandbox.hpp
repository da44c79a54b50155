// SPDX-License-Identifier: BSD-3-Clause
// Inputs make up addresses and names. This keeps them from leading out of the process.
#pragma once

#include "runtime/segments.hpp"

#include <map>

namespace weft::fuzz {

/// Moves to an empty network namespace. Call it before any thread is started.
void leave_the_network();

/// The two sides share this process, so process_vm_writev reaches these buffers and nothing else.
std::map<const std::byte *, std::size_t> &writable_by_peers();

} // namespace weft::fuzz
