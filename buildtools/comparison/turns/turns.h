// SPDX-License-Identifier: BSD-3-Clause
// Contenders take turns of about a millisecond in one pair of processes. A host that moves virtual
// cores about, or changes their speed, then does so for all alike.
//
// The words that take_turns() reads are ROUNDS CONTENDER,... TEST:SIZE...
// A TEST is pingpong, exchange, window or allreduce, followed by any of these:
//   ,touched ,late     as struct test says
//   ,posted ,waiting   with 900 other receives or messages in the queues, from then on
//   ,tail              of a pingpong: the 99.9th percentile, in place of the mean
// Each turn prints a line: the test, the contender or "floor", and the seconds of one step.
#pragma once

#include "contender.h"

#include <stdatomic.h>

enum { MOST_CONTENDERS = 4 };

/// Shared memory, zero at first. The two processes agree through it, not through a contender.
struct board {
    /// Two lines apart, because processors fetch them in pairs.
    struct {
        _Alignas(128) atomic_long steps;
    } sides[2];
    _Alignas(128) atomic_long laps;
    _Alignas(16) char addresses[2][MOST_CONTENDERS][LONGEST_ADDRESS];
};

struct pair {
    struct board *board;
    bool leads;
    const struct contender *const *known; ///< Ends with null.
    /// If not null, it is called before each round, and returns when this pair may use the cores.
    void (*share_cores)(void);
};

void take_turns(struct pair pair, int word_count, char **words);
