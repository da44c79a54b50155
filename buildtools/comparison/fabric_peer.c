// SPDX-License-Identifier: BSD-3-Clause
// fabric_peer PROVIDER pingpong|stream SIZE OWN_IP [LISTENER_IP LISTENER_PORT]
// weft-testpmd's two modes on a libfabric provider. The listener prints its port; the other side
// prints the seconds that one message takes, in a ping-pong half a round trip.
#include "two_cores.h"

#include <arpa/inet.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <string.h>

enum { DATA = 1, CONTROL = 2, BURST = 32, MOST_MESSAGES = 256, MOST_BYTES = 4 << 20 };

static const double enough_seconds = 0.2;

struct side {
    struct fid_av *peers;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    fi_addr_t peer;
    size_t inject_size;
    size_t size;
    long window;
    char *buffers;
    long pending;
};

#define MUST(call) must(call, #call)

static void must(ssize_t status, const char *call)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s: %s", call, fi_strerror((int)-status));
}

static void open_endpoint(struct side *side, const char *provider, const char *ip)
{
    struct fi_info *wanted = fi_allocinfo();
    wanted->fabric_attr->prov_name = strdup(provider);
    wanted->ep_attr->type = FI_EP_RDM;
    wanted->caps = FI_TAGGED;
    wanted->tx_attr->msg_order = FI_ORDER_SAS;
    wanted->domain_attr->threading = FI_THREAD_DOMAIN;

    struct fi_info *found;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fi_av_attr table = {.type = FI_AV_TABLE};
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_CONTEXT, .size = (size_t)4 * MOST_MESSAGES};
    MUST(fi_getinfo(FI_VERSION(1, 17), ip, NULL, FI_SOURCE, wanted, &found));
    MUST(fi_fabric(found->fabric_attr, &fabric, NULL));
    MUST(fi_domain(fabric, found, &domain, NULL));
    MUST(fi_av_open(domain, &table, &side->peers, NULL));
    MUST(fi_cq_open(domain, &queue, &side->completions, NULL));
    MUST(fi_endpoint(domain, found, &side->endpoint, NULL));
    MUST(fi_ep_bind(side->endpoint, &side->peers->fid, 0));
    MUST(fi_ep_bind(side->endpoint, &side->completions->fid, FI_SEND | FI_RECV));
    MUST(fi_enable(side->endpoint));
    side->inject_size = found->tx_attr->inject_size;
}

static void poll_once(struct side *side)
{
    struct fi_cq_entry entries[BURST];
    const ssize_t count = fi_cq_read(side->completions, entries, BURST);
    if (count != -FI_EAGAIN) {
        MUST(count);
        side->pending -= count;
    }
}

static void settle_to(struct side *side, long pending)
{
    while (side->pending > pending)
        poll_once(side);
}

/// Polls, and returns true, if the post must be tried again.
static bool again(struct side *side, ssize_t status)
{
    if (status == -FI_EAGAIN)
        poll_once(side);
    else
        MUST(status);
    return status == -FI_EAGAIN;
}

static void receive(struct side *side, void *buffer, size_t length, uint64_t tag)
{
    while (
        again(side, fi_trecv(side->endpoint, buffer, length, NULL, FI_ADDR_UNSPEC, tag, 0, NULL)))
        continue;
    ++side->pending;
}

static void transmit(struct side *side, const void *buffer, size_t length, uint64_t tag)
{
    struct fid_ep *endpoint = side->endpoint;
    const bool inject = length <= side->inject_size;
    while (again(side, inject ? fi_tinject(endpoint, buffer, length, side->peer, tag)
                              : fi_tsend(endpoint, buffer, length, NULL, side->peer, tag, NULL)))
        continue;
    side->pending += !inject;
}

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
