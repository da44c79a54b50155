// SPDX-License-Identifier: BSD-3-Clause
// fabric_peer PROVIDER pingpong|stream SIZE OWN_IP [LISTENER_IP LISTENER_PORT]
// weft-testpmd's two modes on a libfabric provider. The listener prints its port; the other side
// prints the seconds that one message takes, in a ping-pong half a round trip.
#include "fabric_side.h"
#include "two_cores.h"

#include <arpa/inet.h>
#include <stdio.h>

enum { MOST_BYTES = 4 << 20 };

static const double enough_seconds = 0.2;

static void pingpong(struct side *side, bool leads, long count)
{
    for (long i = 0; i < count; ++i) {
        receive(side, side->buffers, side->size, DATA);
        if (leads)
            transmit(side, side->buffers + side->size, side->size, DATA);
        settle_to(side, 0);
        if (!leads)
            transmit(side, side->buffers + side->size, side->size, DATA);
    }
}

static void stream(struct side *side, bool leads, long count)
{
    for (long i = 0; i < count; ++i) {
        char *buffer = side->buffers + (size_t)(i % side->window) * side->size;
        settle_to(side, side->window - 1);
        if (leads)
            transmit(side, buffer, side->size, DATA);
        else
            receive(side, buffer, side->size, DATA);
    }
    settle_to(side, 0);
}

static void tell(struct side *side, const void *word, size_t length)
{
    transmit(side, word, length, CONTROL);
    settle_to(side, 0);
}

static void hear(struct side *side, void *word, size_t length)
{
    receive(side, word, length, CONTROL);
    settle_to(side, 0);
}

typedef void mode_fn(struct side *side, bool leads, long count);

/// It is killed when the other side has its figure.
static _Noreturn void follow(struct side *side, mode_fn *mode)
{
    for (long count;;) {
        hear(side, &count, sizeof count);
        mode(side, false, count);
        tell(side, &count, sizeof count);
    }
}

/// The shorter rounds warm up for the last.
static double lead(struct side *side, mode_fn *mode)
{
    for (long count = side->window, rounds = 1;; ++rounds) {
        const double start = seconds_now();
        tell(side, &count, sizeof count);
        mode(side, true, count);
        hear(side, &count, sizeof count);
        const double seconds = seconds_now() - start;
        if (seconds >= enough_seconds && rounds > 2)
            return seconds / (double)count;
        count *= seconds < enough_seconds ? 2 : 1;
    }
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0)
        return printf("%u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version())) < 0;
    if (argc != 5 && argc != 7)
        errx(EXIT_FAILURE, "give PROVIDER pingpong|stream SIZE OWN_IP [LISTENER_IP LISTENER_PORT]");
    mode_fn *mode = strcmp(argv[2], "pingpong") == 0 ? pingpong : stream;
    struct side side = {.size = strtoul(argv[3], NULL, 10)};
    if (side.size == 0 || side.size > MOST_BYTES / 2)
        errx(EXIT_FAILURE, "give a size from 1 to %d", MOST_BYTES / 2);
    side.window =
        side.size > MOST_BYTES / MOST_MESSAGES ? (long)(MOST_BYTES / side.size) : MOST_MESSAGES;
    side.buffers = map_pages(MOST_BYTES, MAP_PRIVATE);
    open_endpoint(&side, argv[1], argv[4]);

    struct sockaddr_in own;
    struct sockaddr_in other = {.sin_family = AF_INET};
    MUST(fi_getname(&side.endpoint->fid, &own, &(size_t){sizeof own}));
    if (argc == 5) {
        fprintf(stderr, "listening on %s:%d\n", argv[4], ntohs(own.sin_port));
        hear(&side, &other, sizeof other);
        MUST(fi_av_insert(side.peers, &other, 1, &side.peer, 0, NULL));
        follow(&side, mode);
    }
    other.sin_addr.s_addr = inet_addr(argv[5]);
    other.sin_port = htons((uint16_t)strtoul(argv[6], NULL, 10));
    MUST(fi_av_insert(side.peers, &other, 1, &side.peer, 0, NULL));
    tell(&side, &own, sizeof own);
    printf("%g\n", lead(&side, mode) / (mode == pingpong ? 2 : 1));
}
