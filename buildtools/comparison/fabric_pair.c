// SPDX-License-Identifier: BSD-3-Clause
// fabric_pair PROVIDER pingpong|stream|posted|waiting N CORE CORE
// Two processes of one host on a libfabric provider. N is the size of a message; for the last two
// modes, which are 8-byte ping-pongs, it is how many other receives or messages lie in the queues.
// Prints the seconds that one message takes, in a ping-pong half a round trip.
#include "fabric_side.h"
#include "median.h"
#include "two_cores.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>

enum { WINDOW = 64, LONGEST_INJECT = 64, FIRST_IDLE_TAG = 1000 };

static const double enough_seconds = 0.03;

/// The two agree through this, not through the provider.
struct board {
    atomic_long steps[2];
    atomic_bool too_short;
    char names[2][256];
};

static void meet(struct board *board, struct side *side, bool leads)
{
    const long step = ++board->steps[leads];
    while (board->steps[!leads] < step)
        fi_cq_read(side->completions, NULL, 0);
}

static void pingpong(struct side *side, bool leads, long count)
{
    for (long i = 0; i < count; ++i) {
        receive(side, side->buffers + side->size, side->size, DATA);
        if (!leads)
            settle_to(side, 0);
        transmit(side, side->buffers, side->size, DATA);
        settle_to(side, 0);
    }
}

/// The receiver posts a window of receives, and then asks for it.
static void stream(struct side *side, bool leads, long count)
{
    char word = 0;
    for (long i = 0; i < count; i += WINDOW) {
        if (leads) {
            receive(side, &word, 1, CONTROL);
            settle_to(side, 0);
        }
        for (int each = 0; each < WINDOW; ++each) {
            if (leads)
                transmit(side, side->buffers, side->size, DATA);
            else
                receive(side, side->buffers, side->size, DATA);
        }
        if (!leads)
            transmit(side, &word, 1, CONTROL);
        settle_to(side, 0);
    }
}

/// The count doubles until a round is long enough.
static double seconds_each(struct board *board, struct side *side, bool leads, bool streams)
{
    double rounds[ROUNDS];
    long count = streams ? WINDOW : 1;
    for (int round = 0; round < ROUNDS;) {
        meet(board, side, leads);
        const double start = seconds_now();
        (streams ? stream : pingpong)(side, leads, count);
        meet(board, side, leads);
        const double seconds = seconds_now() - start;
        if (leads)
            board->too_short = round == 0 && seconds < enough_seconds;
        meet(board, side, leads);
        if (board->too_short)
            count *= 2;
        else
            rounds[round++] = seconds / (double)count / (streams ? 1 : 2);
    }
    return median(rounds);
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(EXIT_FAILURE, "give PROVIDER pingpong|stream|posted|waiting N CORE CORE");
    const bool posted = strcmp(argv[2], "posted") == 0;
    const bool waiting = strcmp(argv[2], "waiting") == 0;
    const size_t number = strtoul(argv[3], NULL, 10);
    struct board *board = map_pages(sizeof *board, MAP_SHARED);
    const bool leads = fork_onto_cores(3, argv + 3);

    struct side side = {.size = posted || waiting ? 8 : number};
    side.buffers = map_pages(2 * side.size, MAP_PRIVATE);
    open_endpoint(&side, argv[1], NULL);
    if (side.inject_size > LONGEST_INJECT)
        side.inject_size = LONGEST_INJECT;
    MUST(fi_getname(&side.endpoint->fid, board->names[leads], &(size_t){sizeof *board->names}));
    meet(board, &side, leads);
    MUST(fi_av_insert(side.peers, board->names[!leads], 1, &side.peer, 0, NULL));
    meet(board, &side, leads);
    pingpong(&side, leads, 1);

    for (size_t each = 0; posted && each < number; ++each)
        receive(&side, side.buffers, side.size, FIRST_IDLE_TAG + each);
    side.pending = 0; // Those never complete.
    for (size_t each = 0; waiting && each < number; ++each)
        transmit(&side, side.buffers, side.size, FIRST_IDLE_TAG + each);

    const double seconds = seconds_each(board, &side, leads, strcmp(argv[2], "stream") == 0);
    // Or the shm provider leaves its files behind.
    fi_close(&side.endpoint->fid);
    if (leads && wait(NULL) > 0)
        printf("%g\n", seconds);
}
