// SPDX-License-Identifier: BSD-3-Clause
// A library as the patterns drive it: one tagged endpoint, and one peer.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { LONGEST_ADDRESS = 1 << 16, WIDEST_WINDOW = 64, COMPLETIONS_A_POLL = 64 };

enum tag { DATA_TAG = 1, SIGNAL_TAG = 2, FIRST_IDLE_TAG = 1000 };

typedef void transfer(void *buffer, size_t length, int tag);

/// A member is null if the library has no such step, or if no row needs it.
struct contender {
    const char *name;
    void (*open)(void *own_address);
    void (*connect)(const void *peer_address, bool leads);
    void *(*allocate)(size_t length); ///< Buffers of its own kind, in place of ordinary ones.
    void (*close)(void);

    transfer *post_send;
    transfer *post_receive;
    void (*finish)(void); ///< Waits for all that has been posted.
    void (*forget)(void); ///< What has been posted will never complete.
    void (*poll)(void);

    // These block.
    transfer *send;
    transfer *receive;
    void (*allreduce)(const double *terms, double *sums, size_t count);
};

extern const struct contender with_weft, with_weft_pool, with_ucx, with_shm_provider,
    with_weft_provider, with_mpi;
