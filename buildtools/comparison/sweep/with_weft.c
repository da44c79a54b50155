// SPDX-License-Identifier: BSD-3-Clause
#include "contender.h"

#include <weft/weft.h>

#include <err.h>
#include <stdlib.h>

static weft_runtime *runtime;
static weft_endpoint *endpoint;
static weft_cq *queue;
static weft_peer peer;

static weft_status check(weft_status status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "Weft failed: %s", weft_last_error());
    return status;
}

static void open_endpoint(void *own_address)
{
    const char *options = getenv("WEFT_SWEEP_OPTIONS");
    check(weft_runtime_open(options ? options : "", &runtime));
    check(weft_endpoint_open(runtime, NULL, &endpoint));
    queue = weft_endpoint_cq(endpoint);
    weft_endpoint_address(endpoint, own_address);
}

static void connect_to(const void *peer_address)
{
    check(weft_peer_add(runtime, peer_address, &peer));
}

static void poll_once(void)
{
    weft_completion done[COMPLETIONS_A_POLL];
    const size_t count = weft_poll(queue, done, COMPLETIONS_A_POLL);
    for (size_t at = 0; at < count; ++at) {
        if (done[at].status != WEFT_OK)
            errx(EXIT_FAILURE, "Weft failed: %s", weft_explain(runtime, &done[at]));
        *(bool *)done[at].context = false;
    }
}

static void post_send(const void *buffer, size_t length, uint64_t tag, bool *busy)
{
    const weft_send_op op = {buffer, length, peer, tag, .context = busy, .flags = WEFT_AT_ONCE};
    weft_status status;
    while ((status = weft_send(endpoint, &op)) == WEFT_AGAIN)
        poll_once();
    *busy = check(status) == WEFT_QUEUED;
}

static void post_receive(void *buffer, size_t length, uint64_t tag, bool *busy)
{
    *busy = true;
    check(weft_recv(endpoint, &(weft_recv_op){buffer, length, .tag = tag, .context = busy}));
}

const struct contender with_weft = {open_endpoint, connect_to, post_send,
                                    post_receive,  poll_once,  NULL};
