// SPDX-License-Identifier: BSD-3-Clause
// Whether this host lets processes share memory, and copy from each other.
#pragma once

#include "shm/connection.hpp"

namespace weft::shm {

/// As link::Device::examine.
Sheet examine_host(const Options &options, std::string_view driver);

} // namespace weft::shm
