// SPDX-License-Identifier: BSD-3-Clause
// One message between two processes:
//     weft-hello-c listen 127.0.0.1:7400 &
//     weft-hello-c connect 127.0.0.1:7400
#include <weft/weft.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "weft-hello-c: %s\n", message);
    exit(1);
}

static void check(weft_status status)
{
    if (status < 0)
        fail(weft_last_error());
}

int main(int argc, char **argv)
{
    weft_runtime *runtime;
    check(weft_runtime_start(&argc, &argv, &runtime)); // Takes EAL's options out.
    const int listening = argc == 3 && strcmp(argv[1], "listen") == 0;
    if (!listening && (argc != 3 || strcmp(argv[1], "connect") != 0))
        fail("usage: weft-hello-c [EAL options --] listen|connect HOST:PORT");

    weft_endpoint *endpoint;
    weft_endpoint_options options = {.size = sizeof options, .listen = listening ? argv[2] : NULL};
    check(weft_endpoint_open(runtime, &options, &endpoint));
    weft_address address;
    char text[64] = "Hello from C", where[WEFT_ADDRESS_TEXT];
    if (listening) {
        weft_endpoint_address(endpoint, &address);
        check(weft_address_format(&address, where));
        fprintf(stderr, "listening on %s\n", where);
        check(
            weft_recv(endpoint, &(weft_recv_op){.buffer = text, .length = sizeof text, .tag = 7}));
    } else {
        weft_send_op send = {.buffer = text, .length = strlen(text), .tag = 7};
        check(weft_address_parse(argv[2], &address));
        check(weft_peer_add(runtime, &address, &send.peer)); // It connects on first use.
        check(weft_send(endpoint, &send));
    }

    weft_completion done;
    weft_wait(weft_endpoint_cq(endpoint), &done, 1, -1); // weft_poll would return at once.
    if (done.status != WEFT_OK)
        fail(weft_explain(runtime, &done));
    if (listening)
        printf("%.*s\n", (int)done.length, text);
    check(weft_endpoint_close(endpoint)); // Waits until what was sent has arrived.
    check(weft_runtime_close(runtime));
}
