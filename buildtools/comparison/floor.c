// SPDX-License-Identifier: BSD-3-Clause
// floor CORE CORE: the microseconds that a store takes to reach a core that is polling for it.
// Each side writes a line of its own, as the two ends of a pair of rings do.
#include "two_cores.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

enum { TRIPS_PER_CLOCK_READ = 1000 };

/// Two lines apart, because processors fetch them in pairs.
struct lines {
    _Alignas(128) _Atomic uint64_t ping;
    _Alignas(128) _Atomic uint64_t pong;
};

static void wait_for(_Atomic uint64_t *line, uint64_t count)
{
    while (atomic_load_explicit(line, memory_order_relaxed) != count)
        continue;
}

static _Noreturn void follow(struct lines *lines)
{
    for (uint64_t count = 1;; ++count) {
        wait_for(&lines->ping, count);
        atomic_store_explicit(&lines->pong, count, memory_order_relaxed);
    }
}

/// Returns the mean seconds of half a round trip.
static double lead_for(struct lines *lines, double seconds)
{
    const uint64_t first = atomic_load(&lines->ping);
    const double start = seconds_now();
    uint64_t count = first;
    while (seconds_now() - start < seconds) {
        for (int trip = 0; trip < TRIPS_PER_CLOCK_READ; ++trip) {
            atomic_store_explicit(&lines->ping, ++count, memory_order_relaxed);
            wait_for(&lines->pong, count);
        }
    }
    return (seconds_now() - start) / (double)(2 * (count - first));
}

int main(int argc, char **argv)
{
    struct lines *lines = map_pages(sizeof *lines, MAP_SHARED);
    if (!fork_onto_cores(argc, argv))
        follow(lines);
    lead_for(lines, 0.02); // To warm up.
    printf("%g\n", lead_for(lines, 0.1) * 1e6);
}
