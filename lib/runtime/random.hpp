// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <sys/random.h>

#include <cerrno>
#include <cstdint>

namespace weft {

/// From the kernel: unpredictable, and different in a forked child.
inline std::uint64_t random_id()
{
    std::uint64_t id = 0;
    // A request this small is only ever cut short by a signal.
    while (getrandom(&id, sizeof id, 0) != sizeof id && errno == EINTR) {
    }
    return id;
}

} // namespace weft
