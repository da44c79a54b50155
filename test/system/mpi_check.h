/* SPDX-License-Identifier: BSD-3-Clause */
/* For the MPI test programs. A wrong result aborts the job. */
#pragma once

#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST = 300000, MOST_THREADS = 8 };

static int rank;
static int ranks;
static int next; /* This rank's neighbours in a ring. */
static int previous;
static char subject[64]; /* What is being checked, for the message of a failure. */
static int out[LONGEST];
static int in[LONGEST];

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) check(condition, #condition, __LINE__)

static inline void check(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d, line %d: not %s %s\n", rank, line, condition, subject);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

/* The job has MPI_THREAD_MULTIPLE, and this returns true, if the first check is "threads". */
static inline bool start_mpi(int argc, char **argv)
{
    const bool threaded = argc > 1 && strcmp(argv[1], "threads") == 0;
    int level = MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    CHECK(!threaded || level == MPI_THREAD_MULTIPLE);
    return threaded;
}

/* The caller is one of them. Each gets a pointer to its number. */
static inline void run_in_threads(int count, void *(*work)(void *))
{
    pthread_t running[MOST_THREADS];
    int numbers[MOST_THREADS] = {0};
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    CHECK(count <= MOST_THREADS && (count == 1 || level == MPI_THREAD_MULTIPLE));
    for (int thread = 1; thread < count; ++thread) {
        numbers[thread] = thread;
        CHECK(pthread_create(&running[thread], NULL, work, &numbers[thread]) == 0);
    }
    work(numbers);
    for (int thread = 1; thread < count; ++thread)
        CHECK(pthread_join(running[thread], NULL) == 0);
}

/* Of the payload with that id. It is never 0, which untouched memory has. */
static inline int value(int at, int id) { return at * 31 + id + 1; }

static inline int *fill_at(int *values, int count, int id)
{
    for (int at = 0; at < count; ++at)
        values[at] = value(at, id);
    return values;
}

static inline int *fill(int count, int id) { return fill_at(out, count, id); }

static inline bool holds(const int *values, int count, int id)
{
    for (int at = 0; at < count; ++at)
        if (values[at] != value(at, id))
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
