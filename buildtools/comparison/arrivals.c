// SPDX-License-Identifier: BSD-3-Clause
// arrivals listen|connect HOST:PORT SIZE [SECONDS]
// One side of a stream that never drains, with Weft's default options. Without SECONDS it sends
// until it is killed. With SECONDS it receives for so long, and prints when each message arrived,
// by CLOCK_MONOTONIC: the first at once, and the others at the end.
#include "two_cores.h"

#include <weft/weft.h>

#include <stdio.h>
#include <string.h>

enum { WINDOW = 256, MOST_ARRIVALS = 1 << 20 };

static weft_runtime *runtime;
static weft_endpoint *endpoint;

static weft_status check(weft_status status)
{
    if (status < 0 && status != WEFT_AGAIN)
        errx(EXIT_FAILURE, "Weft failed: %s", weft_last_error());
    return status;
}

static bool poll_once(weft_completion *done)
{
    if (weft_poll(weft_endpoint_cq(endpoint), done, 1) == 0)
        return false;
    if (done->status != WEFT_OK)
        errx(EXIT_FAILURE, "Weft failed: %s", weft_explain(runtime, done));
    return true;
}

static weft_completion next_completion(void)
{
    weft_completion done;
    while (!poll_once(&done))
        continue;
    return done;
}

static weft_peer await_greeting(const char *address)
{
    const weft_endpoint_options options = {sizeof options, .listen = address};
    check(weft_endpoint_open(runtime, &options, &endpoint));
    check(weft_recv(endpoint, &(weft_recv_op){.peer = WEFT_ANY_PEER}));
    fprintf(stderr, "listening on %s\n", address);
    return next_completion().peer;
}

static weft_peer greet(const char *address)
{
    weft_address parsed;
    weft_peer peer;
    check(weft_endpoint_open(runtime, NULL, &endpoint));
    check(weft_address_parse(address, &parsed));
    check(weft_peer_add(runtime, &parsed, &peer));
    weft_completion done;
    while (check(weft_send(endpoint, &(weft_send_op){.peer = peer})) == WEFT_AGAIN)
        poll_once(&done);
    next_completion();
    return peer;
}

static void send_for_ever(weft_peer peer, size_t size)
{
    const weft_send_op op = {map_pages(size, MAP_PRIVATE), size, .peer = peer};
    for (size_t pending = 0;;) {
        weft_completion done;
        if (pending < WINDOW && check(weft_send(endpoint, &op)) != WEFT_AGAIN)
            ++pending;
        else if (poll_once(&done))
            --pending;
    }
}

static void post_receive(weft_peer peer, void *buffer, size_t size)
{
    check(weft_recv(endpoint, &(weft_recv_op){buffer, size, .peer = peer}));
}

/// The last arrival comes after the time is up, so a pause that lasts beyond it is seen in full.
static void receive_for(weft_peer peer, size_t size, double seconds)
{
    char *buffers = map_pages(WINDOW * size, MAP_PRIVATE);
    double *times = map_pages(MOST_ARRIVALS * sizeof *times, MAP_PRIVATE);
    for (size_t at = 0; at < WINDOW; ++at)
        post_receive(peer, buffers + at * size, size);

    size_t count = 0;
    do {
        if (count == MOST_ARRIVALS)
            errx(EXIT_FAILURE, "more than %d messages came; give a larger size", MOST_ARRIVALS);
        post_receive(peer, next_completion().buffer, size);
        times[count] = seconds_now();
        if (count == 0) {
            printf("%.6f\n", times[0]);
            fflush(stdout);
        }
    } while (times[count++] < times[0] + seconds);
    for (size_t at = 1; at < count; ++at)
        printf("%.6f\n", times[at]);
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 5)
        errx(EXIT_FAILURE, "usage: arrivals listen|connect HOST:PORT SIZE [SECONDS]");
    check(weft_runtime_open("", &runtime));
    const size_t size = strtoul(argv[3], NULL, 10);
    const weft_peer peer =
        strcmp(argv[1], "listen") == 0 ? await_greeting(argv[2]) : greet(argv[2]);
    if (argc == 4)
        send_for_ever(peer, size);
    receive_for(peer, size, strtod(argv[4], NULL));
    return EXIT_SUCCESS;
}
