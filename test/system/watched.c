// SPDX-License-Identifier: BSD-3-Clause
// watched [EAL options] -- LISTEN [PEER ENDPOINTS MESSAGES]: each endpoint sends the peer so many
// messages of 1000 bytes. It receives none. It polls only once its input has ended, and then
// sleeps.
#include <weft/weft.h>

#include <stdio.h>
#include <stdlib.h>

static void expect(weft_status status)
{
    if (status >= 0)
        return;
    fprintf(stderr, "watched: %s\n", weft_last_error());
    exit(EXIT_FAILURE);
}

static void send_from_new_endpoints(weft_runtime *runtime, weft_worker *worker, char **words)
{
    static const char message[1000];
    weft_send_op op = {.buffer = message, .length = sizeof message, .tag = 7, .flags = WEFT_QUIET};
    weft_address address;
    expect(weft_address_parse(words[0], &address));
    expect(weft_peer_add(runtime, &address, &op.peer));
    for (long endpoints = strtol(words[1], NULL, 10); endpoints > 0; --endpoints) {
        const weft_endpoint_options options = {.size = sizeof options, .worker = worker};
        weft_endpoint *endpoint = NULL;
        expect(weft_endpoint_open(runtime, &options, &endpoint));
        for (long messages = strtol(words[2], NULL, 10); messages > 0; --messages)
            expect(weft_send(endpoint, &op));
    }
}

int main(int argc, char **argv)
{
    weft_runtime *runtime = NULL;
    expect(weft_runtime_start(&argc, &argv, &runtime));
    const weft_endpoint_options options = {.size = sizeof options, .listen = argv[1]};
    weft_endpoint *first = NULL;
    expect(weft_endpoint_open(runtime, &options, &first));
    if (argc == 5)
        send_from_new_endpoints(runtime, weft_endpoint_worker(first), argv + 2);

    weft_address address;
    char text[WEFT_ADDRESS_TEXT];
    weft_endpoint_address(first, &address);
    expect(weft_address_format(&address, text));
    fprintf(stderr, "watched: listening on %s\n", text);
    while (getchar() != EOF)
        continue;
    weft_completion completion;
    weft_wait(weft_endpoint_cq(first), &completion, 1, -1);
    return EXIT_FAILURE;
}
