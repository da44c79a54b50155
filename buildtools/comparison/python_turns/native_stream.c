// SPDX-License-Identifier: BSD-3-Clause
// The stream of messages.py through the C ABI. That program loads it, and passes its own array.
#include <weft/weft.h>

#include <err.h>
#include <stdlib.h>

static weft_runtime *runtime;
static weft_endpoint *endpoint;
static weft_peer peer;

static void must(weft_status status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "Weft failed: %s", weft_last_error());
}

void open_endpoint(weft_address *address)
{
    must(weft_runtime_open("", &runtime));
    must(weft_endpoint_open(runtime, NULL, &endpoint));
    weft_endpoint_address(endpoint, address);
}

void add_peer(const weft_address *address) { must(weft_peer_add(runtime, address, &peer)); }

static void move(int receives, void *buffer, size_t length, int count)
{
    const weft_send_op send = {.buffer = buffer, .length = length, .peer = peer};
    const weft_recv_op recv = {.buffer = buffer, .length = length, .peer = peer};
    for (int posted = 0; posted < count; ++posted)
        must(receives ? weft_recv(endpoint, &recv) : weft_send(endpoint, &send));
    for (weft_completion done; count > 0;) {
        if (weft_poll(weft_endpoint_cq(endpoint), &done, 1) == 0)
            continue;
        if (done.status != WEFT_OK)
            errx(EXIT_FAILURE, "Weft failed: %s", weft_explain(runtime, &done));
        --count;
    }
}

void stream(int receives, void *buffer, size_t length, int count, int window)
{
    for (; count > 0; count -= window) {
        move(receives, buffer, length, count < window ? count : window);
        move(!receives, NULL, 0, 1);
    }
}
