/* SPDX-License-Identifier: BSD-3-Clause */
/* For the MPI test programs. A wrong result aborts the job. */
#pragma once

#include <mpi.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LONGEST = 1 << 18 };

static int rank;
static int ranks;
static int out[LONGEST];
static int in[LONGEST];

#define CHECK(condition) check(condition, #condition, __LINE__)

static inline void check(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d, line %d: not %s\n", rank, line, condition);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

static inline int *fill_at(int *values, int count, int id)
{
    for (int at = 0; at < count; ++at)
        values[at] = at * 31 + id;
    return values;
}

static inline int *fill(int count, int id) { return fill_at(out, count, id); }

static inline bool holds(const int *values, int count, int id)
{
    for (int at = 0; at < count; ++at)
        if (values[at] != at * 31 + id)
            return false;
    return true;
}

/* Ranks signal to each other by files where they must make no MPI call. */

static inline void make_file(const char *name)
{
    FILE *made = fopen(name, "w");
    CHECK(made && fclose(made) == 0);
}

static inline void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        poll(NULL, 0, 10);
}
