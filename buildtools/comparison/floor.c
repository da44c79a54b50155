// SPDX-License-Identifier: BSD-3-Clause
// floor CORE CORE: the microseconds that a store takes to reach a core that is polling for it.
// Each side writes a line of its own, as the two ends of a pair of rings do.
#include "two_cores.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

enum { TRIPS_PER_CLOCK_READ = 1000 };

/// Two lines apart, because processors fetch them in pairs.
struct court {
    _Alignas(128) _Atomic uint64_t served;
    _Alignas(128) _Atomic uint64_t returned;
};

static void wait_for(_Atomic uint64_t *line, uint64_t ball)
{
    while (atomic_load_explicit(line, memory_order_relaxed) != ball)
        continue;
}

static _Noreturn void return_balls(struct court *court)
{
    for (uint64_t ball = 1;; ++ball) {
        wait_for(&court->served, ball);
        atomic_store_explicit(&court->returned, ball, memory_order_relaxed);
    }
}

/// Returns the mean seconds of half a round trip.
static double serve_for(struct court *court, double seconds)
{
    const uint64_t first = atomic_load(&court->served);
    const double start = seconds_now();
    uint64_t ball = first;
    while (seconds_now() - start < seconds) {
        for (int trip = 0; trip < TRIPS_PER_CLOCK_READ; ++trip) {
            atomic_store_explicit(&court->served, ++ball, memory_order_relaxed);
            wait_for(&court->returned, ball);
        }
    }
    return (seconds_now() - start) / (double)(2 * (ball - first));
}

int main(int argc, char **argv)
{
    struct court *court = map_pages(sizeof *court, MAP_SHARED);
    if (!fork_onto_cores(argc, argv))
        return_balls(court);
    serve_for(court, 0.02); // To warm up.
    printf("%g\n", serve_for(court, 0.1) * 1e6);
}
