// SPDX-License-Identifier: BSD-3-Clause
// sweep CORE CORE ROUNDS TEST:SIZE...
// Weft, UCX and libfabric's shm in the same two processes, taking turns every few milliseconds. A
// host that moves virtual cores about then moves them for all alike.
//
// TEST is pingpong, stream or tail, followed by any of ",touched", ",unexpected" and ",long". Each
// round prints a line: the test, and the seconds of the floor and of each library. They are those
// of one message, or of half a round trip; for tail, the 99.9th percentile of the latter.
#include "../two_cores.h"
#include "exchanges.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

enum { CONTENDERS = 3, FLOOR_TRIPS = 2000, TAIL_TRIPS = 50000 };

static const struct contender *const contenders[CONTENDERS] = {&with_weft, &with_ucx, &with_fabric};
static const double enough_seconds = 0.002;

/// The two agree through this, not through a library.
static struct board {
    /// Two lines apart, because processors fetch them in pairs.
    struct {
        _Alignas(128) atomic_long steps;
    } sides[2];
    _Alignas(128) atomic_bool too_short;
    _Alignas(16) char addresses[2][CONTENDERS][LONGEST_ADDRESS];
} *board;

static void meet(const struct exchange *test)
{
    const long step = ++board->sides[test->leads].steps;
    while (board->sides[!test->leads].steps < step)
        if (test->with)
            test->with->poll();
}

/// The floor: a store reaches a core that polls for it. Each side writes a line of its own, as the
/// two ends of a pair of rings do.
static void bare_pingpong(const struct exchange *test, long round_trips)
{
    atomic_long *own = &board->sides[test->leads].steps;
    const atomic_long *other = &board->sides[!test->leads].steps;
    for (long trip = 0, ball = *own + 1; trip < round_trips; ++trip, ++ball) {
        if (test->leads)
            atomic_store_explicit(own, ball, memory_order_relaxed);
        if (test->departures)
            test->departures[trip] = seconds_now();
        while (atomic_load_explicit(other, memory_order_relaxed) < ball)
            continue;
        if (!test->leads)
            atomic_store_explicit(own, ball, memory_order_relaxed);
    }
}

typedef void work(const struct exchange *test, long count);

static double seconds_of(work *run, const struct exchange *test, long count)
{
    meet(test);
    run(test, count / 4); // The last library has had the caches.
    const double start = seconds_now();
    run(test, count);
    return seconds_now() - start;
}

static long long_enough(work *run, const struct exchange *test)
{
    run(test, 1);
    for (long count = 1;; count *= 2) {
        // Twice, so that one interruption does not end the search.
        bool too_short = seconds_of(run, test, count) < enough_seconds;
        too_short |= seconds_of(run, test, count) < enough_seconds;
        if (test->leads)
            board->too_short = too_short;
        meet(test);
        if (!board->too_short)
            return count;
    }
}

static int by_value(const void *one, const void *other)
{
    const double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

static double tail_of(work *run, struct exchange test)
{
    static double times[TAIL_TRIPS + 1];
    test.departures = test.leads ? times : NULL;
    seconds_of(run, &test, TAIL_TRIPS + 1);
    for (long trip = 0; trip < TAIL_TRIPS; ++trip)
        times[trip] = times[trip + 1] - times[trip];
    qsort(times, TAIL_TRIPS, sizeof *times, by_value);
    return times[TAIL_TRIPS - TAIL_TRIPS / 1000] / 2;
}

static void measure(const char *name, struct exchange test, long rounds)
{
    const bool tails = strstr(name, "tail"), streams = strstr(name, "stream");
    const char *colon = strchr(name, ':');
    test.size = colon ? strtoul(colon + 1, NULL, 10) : 0;
    if (test.size == 0 || test.size > LONGEST_MESSAGE)
        errx(EXIT_FAILURE, "%s needs a size, from :1 to :%d", name, LONGEST_MESSAGE);
    test.touched = strstr(name, ",touched");
    test.unexpected = strstr(name, ",unexpected");
    work *run = streams ? stream : pingpong;
    const long messages = streams ? window_for(test.size) : 2;

    const struct exchange bare = test;
    long counts[CONTENDERS];
    for (int each = 0; each < CONTENDERS; ++each) {
        test.with = contenders[each];
        counts[each] = long_enough(run, &test) * (strstr(name, ",long") ? 32 : 1);
    }
    for (long round = 0; round < rounds; ++round) {
        const double floor = tails
                                 ? tail_of(bare_pingpong, bare)
                                 : seconds_of(bare_pingpong, &bare, FLOOR_TRIPS) / FLOOR_TRIPS / 2;
        double seconds[CONTENDERS];
        for (int each = 0; each < CONTENDERS; ++each) {
            test.with = contenders[each];
            seconds[each] =
                tails ? tail_of(run, test)
                      : seconds_of(run, &test, counts[each]) / (double)(counts[each] * messages);
            meet(&test);
        }
        if (test.leads)
            printf("%s %g %g %g %g\n", name, floor, seconds[0], seconds[1], seconds[2]);
    }
}

static void end_with_follower(int number) { _exit(128 + number); }

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(EXIT_FAILURE, "give CORE CORE ROUNDS TEST:SIZE...");
    board = map_pages(sizeof *board, MAP_SHARED);
    signal(SIGCHLD, end_with_follower); // It has said why, and this side would spin for ever.
    struct exchange test = {.leads = fork_onto_cores(3, argv)};
    test.buffers = map_pages(BUFFER_BYTES, MAP_PRIVATE);
    for (int each = 0; each < CONTENDERS; ++each) {
        contenders[each]->open(board->addresses[test.leads][each]);
        meet(&test);
        contenders[each]->connect(board->addresses[!test.leads][each]);
    }

    for (int at = 4; at < argc; ++at)
        measure(argv[at], test, strtol(argv[3], NULL, 10));
    signal(SIGCHLD, SIG_DFL);
    meet(&test);
    for (int each = 0; each < CONTENDERS; ++each)
        if (contenders[each]->close)
            contenders[each]->close();
    if (test.leads)
        wait(NULL);
}
