// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "shm/ring.hpp"

namespace weft::shm {

/// Empty if there is none.
inline Bytes next_packet(RingReader &reader)
{
    Bytes found;
    reader.read([&](Bytes packet) {
        found = packet;
        return false;
    });
    return found;
}

} // namespace weft::shm
