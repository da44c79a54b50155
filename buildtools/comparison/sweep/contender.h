// SPDX-License-Identifier: BSD-3-Clause
// A library as the sweep drives it: one tagged endpoint, and one peer.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LONGEST_ADDRESS = 1 << 16, COMPLETIONS_A_POLL = 64 };

/// A post sets `*busy` unless it is done at once, and a later poll clears it.
struct contender {
    void (*open)(void *own_address);
    void (*connect)(const void *peer_address);
    void (*send)(const void *buffer, size_t length, uint64_t tag, bool *busy);
    void (*receive)(void *buffer, size_t length, uint64_t tag, bool *busy);
    void (*poll)(void);
    void (*close)(void); ///< Null if it leaves nothing behind.
};

extern const struct contender with_weft, with_ucx, with_fabric;
