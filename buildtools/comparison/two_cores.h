// SPDX-License-Identifier: BSD-3-Clause
// What the measuring programs share: two processes on the cores that their arguments name.
#pragma once

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/// `sharing` is MAP_SHARED or MAP_PRIVATE.
static inline void *map_pages(size_t length, int sharing)
{
    void *pages =
        mmap(NULL, length, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (pages == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map %zu bytes", length);
    return pages;
}

/// Returns true in the parent. The child dies with it, and so need never return.
static inline bool fork_onto_cores(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "give the numbers of two cores");
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot fork");
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        exit(EXIT_FAILURE);

    const char *core = argv[child == 0 ? 2 : 1];
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(strtoul(core, NULL, 10), &only);
    if (sched_setaffinity(0, sizeof only, &only) != 0)
        err(EXIT_FAILURE, "cannot run on core %s", core);
    return child != 0;
}
