// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <unistd.h>

#include <cstdint>
#include <new>

namespace weft {

/// From the kernel: unpredictable, and different in a forked child.
inline std::uint64_t random_id()
{
    std::uint64_t id = 0;
    if (getentropy(&id, sizeof id) != 0)
        throw std::bad_alloc(); // A sandbox has denied it. Keys and ids must not come out as 0.
    return id;
}

} // namespace weft
