// SPDX-License-Identifier: BSD-3-Clause
#include "turns.h"

#include "../two_cores.h"
#include "patterns.h"

#include <stdio.h>
#include <string.h>

enum { FLOOR_LAPS = 500, TAIL_LAPS = 50000, IDLE_DEPTH = 900, FEWEST_LAPS = 2, WARM_UP_ROUNDS = 6 };

static const double seconds_a_turn = 0.001;

static struct board *board;

/// A contender, and what it needs for its turns.
struct entry {
    struct test test;
    long laps;
};

static void meet(const struct test *test)
{
    const long step = ++board->sides[test->leads].steps;
    while (board->sides[!test->leads].steps < step)
        if (test->with)
            test->with->poll();
}

/// The floor: a store reaches a core that polls for it. Each side writes a line of its own, as the
/// two ends of a pair of rings do.
static void bare_pingpong(const struct test *test, long laps)
{
    atomic_long *own = &board->sides[test->leads].steps;
    const atomic_long *other = &board->sides[!test->leads].steps;
    for (long lap = 0, count = *own + 1; lap < laps; ++lap, ++count) {
        if (test->leads)
            atomic_store_explicit(own, count, memory_order_relaxed);
        if (test->departures)
            test->departures[lap] = seconds_now();
        while (atomic_load_explicit(other, memory_order_relaxed) < count)
            continue;
        if (!test->leads)
            atomic_store_explicit(own, count, memory_order_relaxed);
    }
}

static double seconds_a_lap(const struct pattern *pattern, const struct test *test, long laps)
{
    meet(test);
    pattern->run(test, laps / 4 + 1); // The last contender has had the caches.
    meet(test);
    const double start = seconds_now();
    pattern->run(test, laps);
    meet(test); // A send may complete before its message has been received.
    return (seconds_now() - start) / (double)laps;
}

/// The leader sets the next turn's length from the last. One interruption only halves it.
static void adjust_laps(struct entry *entry, double seconds)
{
    if (entry->test.leads) {
        const long fitting = (long)(seconds_a_turn / seconds);
        const long laps = fitting > entry->laps / 2 ? fitting : entry->laps / 2;
        board->laps = laps > FEWEST_LAPS ? laps : FEWEST_LAPS;
    }
    meet(&entry->test);
    entry->laps = board->laps;
}

static int by_value(const void *one, const void *other)
{
    const double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

static double seconds_of_slow_lap(const struct pattern *pattern, struct test test)
{
    static double times[TAIL_LAPS + 1];
    test.departures = test.leads ? times : NULL;
    seconds_a_lap(pattern, &test, TAIL_LAPS + 1);
    for (long lap = 0; lap < TAIL_LAPS; ++lap)
        times[lap] = times[lap + 1] - times[lap];
    qsort(times, TAIL_LAPS, sizeof *times, by_value);
    return times[TAIL_LAPS - TAIL_LAPS / 1000];
}

static void take_turn(const char *name, const struct pattern *pattern, struct entry *entry,
                      bool counts)
{
    const struct test *test = &entry->test;
    const double seconds = counts && strstr(name, ",tail")
                               ? seconds_of_slow_lap(pattern, *test)
                               : seconds_a_lap(pattern, test, entry->laps);
    if (test->with)
        adjust_laps(entry, seconds);
    if (test->leads && counts)
        printf("%s %s %g\n", name, test->with ? test->with->name : "floor",
               seconds / (double)pattern->steps_a_lap(test));
}

static void prepare(const char *name, struct entry *entry)
{
    struct test *test = &entry->test;
    const char *colon = strchr(name, ':');
    test->size = colon ? strtoul(colon + 1, NULL, 10) : 0;
    if (test->size == 0 || test->size > LONGEST_MESSAGE)
        errx(EXIT_FAILURE, "%s needs a size, from :1 to :%d", name, LONGEST_MESSAGE);
    test->touched = strstr(name, ",touched");
    test->late = strstr(name, ",late");
    if (strstr(name, ",posted"))
        post_idle_receives(test, IDLE_DEPTH);
    if (strstr(name, ",waiting"))
        send_idle_messages(test, IDLE_DEPTH);
    entry->laps = FEWEST_LAPS;
}

static void measure(struct pair pair, const char *name, long rounds, struct entry *entries,
                    int count)
{
    struct entry floor = {{.leads = pair.leads}, FLOOR_LAPS};
    struct pattern bare = *find_pattern("pingpong");
    bare.run = bare_pingpong;
    for (int each = 0; each < count; ++each)
        prepare(name, &entries[each]);
    for (long round = 0; round < WARM_UP_ROUNDS + rounds; ++round) {
        const bool counts = round >= WARM_UP_ROUNDS;
        if (pair.share_cores)
            pair.share_cores();
        take_turn(name, &bare, &floor, counts);
        for (int each = 0; each < count; ++each)
            take_turn(name, find_pattern(name), &entries[(round + each) % count], counts);
    }
}

static const struct contender *find_contender(struct pair pair, const char *name)
{
    for (const struct contender *const *each = pair.known; *each; ++each)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    errx(EXIT_FAILURE, "there is no contender %s", name);
}

/// `test` has the side, and ordinary buffers.
static struct entry enter(const struct contender *with, int number, struct test test)
{
    if (with->open)
        with->open(board->addresses[test.leads][number]);
    meet(&test);
    with->connect(board->addresses[!test.leads][number], test.leads);
    test.with = with;
    if (with->allocate)
        test.buffers = with->allocate(BUFFER_BYTES);
    // Untouched pages would all be one page of zeros.
    memset(test.buffers, 1, BUFFER_BYTES);
    meet(&test);
    return (struct entry){.test = test};
}

void take_turns(struct pair pair, int word_count, char **words)
{
    // A line that left at once would wake its reader in the middle of a turn.
    static char output[1 << 20];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    if (word_count < 3)
        errx(EXIT_FAILURE, "the last words must be ROUNDS CONTENDER,... TEST:SIZE...");
    board = pair.board;

    const struct test side = {.leads = pair.leads, .buffers = map_pages(BUFFER_BYTES, MAP_PRIVATE)};
    struct entry entries[MOST_CONTENDERS];
    int count = 0;
    for (const char *name; (name = strsep(&words[1], ",")); ++count) {
        if (count == MOST_CONTENDERS)
            errx(EXIT_FAILURE, "name %d contenders at most", MOST_CONTENDERS);
        entries[count] = enter(find_contender(pair, name), count, side);
    }

    if (pair.share_cores)
        pair.share_cores(); // Until the other pairs have started.
    for (int at = 2; at < word_count; ++at)
        measure(pair, words[at], strtol(words[0], NULL, 10), entries, count);
    if (pair.share_cores)
        pair.share_cores(); // Until they have had their last round.

    for (int each = 0; each < count; ++each)
        if (entries[each].test.with->close)
            entries[each].test.with->close();
}
