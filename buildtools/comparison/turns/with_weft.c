// SPDX-License-Identifier: BSD-3-Clause
// Its two contenders differ in their buffers. A run has only one of them.
#include "contender.h"

#include <weft/collective.h>

#include <err.h>
#include <stdlib.h>

static weft_runtime *runtime;
static weft_endpoint *endpoint;
static weft_cq *queue;
static weft_peer peer;
static weft_group *group;
static size_t pending;

static weft_status check(weft_status status)
{
    if (status < 0)
        errx(EXIT_FAILURE, "Weft failed: %s", weft_last_error());
    return status;
}

static void open_endpoint(void *own_address)
{
    const char *options = getenv("WEFT_TURNS_OPTIONS");
    check(weft_runtime_open(options ? options : "", &runtime));
    check(weft_endpoint_open(runtime, NULL, &endpoint));
    queue = weft_endpoint_cq(endpoint);
    weft_endpoint_address(endpoint, own_address);
}

static void connect_to(const void *peer_address, bool leads)
{
    weft_address own;
    weft_peer members[2];
    weft_endpoint_address(endpoint, &own);
    check(weft_peer_add(runtime, &own, &members[!leads]));
    check(weft_peer_add(runtime, peer_address, &peer));
    members[leads] = peer;
    const weft_group_options both = {.size = sizeof both, .members = members, .member_count = 2};
    check(weft_group_open(endpoint, &both, &group));
}

static void *allocate_in_pool(size_t length)
{
    void *buffer = NULL;
    check(weft_buffer_alloc(runtime, length, &buffer));
    return buffer;
}

static void poll_once(void)
{
    weft_completion done[COMPLETIONS_A_POLL];
    const size_t count = weft_poll(queue, done, COMPLETIONS_A_POLL);
    for (size_t at = 0; at < count; ++at)
        if (done[at].status != WEFT_OK)
            errx(EXIT_FAILURE, "Weft failed: %s", weft_explain(runtime, &done[at]));
    pending -= count;
}

static void finish(void)
{
    while (pending != 0)
        poll_once();
}

static void post_send(void *buffer, size_t length, int tag)
{
    const weft_send_op op = {buffer, length, peer, (uint64_t)tag, .flags = WEFT_AT_ONCE};
    weft_status status;
    while ((status = weft_send(endpoint, &op)) == WEFT_AGAIN)
        poll_once();
    pending += check(status) == WEFT_QUEUED;
}

static void post_receive(void *buffer, size_t length, int tag)
{
    check(weft_recv(endpoint, &(weft_recv_op){buffer, length, .tag = (uint64_t)tag}));
    ++pending;
}

static void allreduce(const double *terms, double *sums, size_t count)
{
    const weft_collective_op op = {.input = terms,
                                   .result = sums,
                                   .count = count,
                                   .kind = WEFT_ALLREDUCE,
                                   .type = WEFT_DOUBLE,
                                   .op = WEFT_OP_SUM};
    check(weft_collective(group, &op));
    ++pending;
    finish();
}

#define WEFT_CALLS                                                                                 \
    .open = open_endpoint, .connect = connect_to, .post_send = post_send,                          \
    .post_receive = post_receive, .finish = finish, .poll = poll_once, .allreduce = allreduce

const struct contender with_weft = {.name = "weft", WEFT_CALLS};
const struct contender with_weft_pool = {
    .name = "weft-pool", .allocate = allocate_in_pool, WEFT_CALLS};
