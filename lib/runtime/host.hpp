// SPDX-License-Identifier: BSD-3-Clause
// What the host offers to all drivers, and the kernel's settings.
#pragma once

#include "runtime/stats.hpp"

namespace weft {

/// A file's, without its last newline. Empty if it cannot be read.
std::string read_text_file(const std::string &path);
/// The same, if it is a number.
std::optional<std::uint64_t> read_number_file(const std::string &path);

/// Whether a CAP_* is in effect, and for the whole host.
bool has_capability(unsigned capability);

/// `wanted` is false with EAL's --no-huge.
StatsRow probe_hugepages(bool wanted);
StatsRow probe_locked_memory();
StatsRow probe_numa();

} // namespace weft
