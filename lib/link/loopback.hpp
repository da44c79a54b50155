// SPDX-License-Identifier: BSD-3-Clause
// The link from an endpoint to itself. It needs no device, so it is there whichever are named.
#pragma once

#include "link/driver.hpp"

namespace weft::link {

/// Not in the registry: a worker opens it on first use.
extern const Driver loopback;

} // namespace weft::link
