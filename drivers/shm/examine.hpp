// SPDX-License-Identifier: BSD-3-Clause
// Whether this host lets processes share memory, and copy from each other.
#pragma once

#include "shm/shm_channel.hpp"

namespace weft::shm {

StatsRow probe_rings(const Options &options, std::string_view driver);
/// Some sandboxes kill a process that tries.
StatsRow probe_kernel_copies(const Options &options);

} // namespace weft::shm
