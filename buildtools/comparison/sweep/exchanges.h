// SPDX-License-Identifier: BSD-3-Clause
// The work that is timed. Every library does it through the same code and the same buffers.
#pragma once

#include "contender.h"

enum { LONGEST_MESSAGE = 64 << 20, BUFFER_BYTES = 2 * LONGEST_MESSAGE };

struct exchange {
    const struct contender *with;
    bool leads;
    size_t size;
    bool touched;    ///< Each message is written before its send, and read after its receive.
    bool unexpected; ///< A receive is posted only once a later, empty message has arrived.
    unsigned char *buffers;
    double *departures; ///< If not null, gets the time at which each round trip began.
};

/// How many messages a stream keeps pending.
long window_for(size_t size);

void pingpong(const struct exchange *test, long round_trips);
void stream(const struct exchange *test, long windows);
