// SPDX-License-Identifier: BSD-3-Clause
// ucx_touch CORE CORE: UCX's GB/s for 1 MiB messages that are written before each send and read
// after each receive, which ucx_perftest cannot do. It does the work of
// `weft-testpmd --mode stream --size 1M --touch`, with the same window and the same kind of pages.
#include "two_cores.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <ucp/api/ucp.h>

enum { SIZE = 1 << 20, WINDOW = 4, CACHE_LINE = 64, WARM_UP = 200, MEASURED = 1200, TAG = 1 };

struct side {
    ucp_worker_h worker;
    ucp_ep_h endpoint;
    unsigned char (*buffers)[SIZE];
};

static const ucp_request_param_t plain;

static void check(ucs_status_t status)
{
    if (status != UCS_OK)
        errx(EXIT_FAILURE, "UCX failed: %s", ucs_status_string(status));
}

static struct side connect_through(int socket)
{
    struct side side = {.buffers = map_pages((size_t)WINDOW * SIZE, MAP_PRIVATE)};
    ucp_context_h context;
    const ucp_params_t tagged = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    check(ucp_init(&tagged, NULL, &context));
    check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &side.worker));

    ucp_worker_attr_t own = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    check(ucp_worker_query(side.worker, &own));
    static char other[1 << 16];
    if (write(socket, own.address, own.address_length) < 0 ||
        read(socket, other, sizeof other) <= 0)
        errx(EXIT_FAILURE, "cannot exchange addresses");
    const ucp_ep_params_t remote = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = (ucp_address_t *)other};
    check(ucp_ep_create(side.worker, &remote, &side.endpoint));
    return side;
}

static void finish(const struct side *side, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request));
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(side->worker);
    check(ucp_request_check_status(request));
    ucp_request_free(request);
}

static ucs_status_ptr_t post_receive(const struct side *side, void *buffer, size_t length)
{
    return ucp_tag_recv_nbx(side->worker, buffer, length, TAG, UINT64_MAX, &plain);
}

static void send_round(const struct side *side, int count)
{
    ucs_status_ptr_t requests[WINDOW] = {0};
    for (int serial = 0; serial < count + WINDOW; ++serial) {
        const int slot = serial % WINDOW;
        finish(side, requests[slot]);
        if (serial >= count)
            continue;
        memset(side->buffers[slot], serial, SIZE);
        requests[slot] = ucp_tag_send_nbx(side->endpoint, side->buffers[slot], SIZE, TAG, &plain);
    }
    finish(side, post_receive(side, NULL, 0));
}

static void read_message(const unsigned char *message, int serial)
{
    bool holds = true;
    for (size_t offset = 0; offset < SIZE; offset += CACHE_LINE)
        holds &= message[offset] == (unsigned char)serial;
    if (!holds)
        errx(EXIT_FAILURE, "message %d arrived with wrong bytes", serial);
}

static void receive_round(const struct side *side, int count)
{
    ucs_status_ptr_t requests[WINDOW] = {0};
    for (int serial = 0; serial < count + WINDOW; ++serial) {
        const int slot = serial % WINDOW;
        if (serial >= WINDOW) {
            finish(side, requests[slot]);
            read_message(side->buffers[slot], serial - WINDOW);
        }
        if (serial < count)
            requests[slot] = post_receive(side, side->buffers[slot], SIZE);
    }
    finish(side, ucp_tag_send_nbx(side->endpoint, NULL, 0, TAG, &plain));
}

int main(int argc, char **argv)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0)
        err(EXIT_FAILURE, "cannot make a socket pair");
    const bool sending = fork_onto_cores(argc, argv);
    close(sockets[!sending]);
    const struct side side = connect_through(sockets[sending]);
    if (!sending) {
        receive_round(&side, WARM_UP);
        receive_round(&side, MEASURED);
        for (;;)
            ucp_worker_progress(side.worker);
    }

    send_round(&side, WARM_UP);
    const double start = seconds_now();
    send_round(&side, MEASURED);
    printf("%g\n", (double)MEASURED * SIZE / (seconds_now() - start) / 1e9);
}
