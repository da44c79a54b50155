// SPDX-License-Identifier: BSD-3-Clause
// The work that is timed. Every contender does it through the same code.
#pragma once

#include "contender.h"

enum { LONGEST_MESSAGE = 16 << 20, BUFFER_BYTES = 2 * LONGEST_MESSAGE };

struct test {
    const struct contender *with;
    bool leads;
    size_t size;
    bool touched; ///< Each cache line is written before its send, and checked after its receive.
    bool late;    ///< A receive is posted only once a later, empty message has arrived.
    unsigned char *buffers;
    double *departures; ///< If not null, gets the time at which each round trip began.
};

struct pattern {
    const char *name;
    void (*run)(const struct test *test, long laps);
    long (*steps_a_lap)(const struct test *test); ///< The figure is the time of one step.
};

/// The one with which the name of a test starts.
const struct pattern *find_pattern(const char *test_name);

/// Leaves receives posted, or messages waiting, that nothing will match.
void post_idle_receives(const struct test *test, int count);
void send_idle_messages(const struct test *test, int count);
