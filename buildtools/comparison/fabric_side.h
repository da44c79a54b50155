// SPDX-License-Identifier: BSD-3-Clause
// One tagged endpoint of any libfabric provider.
#pragma once

#include <err.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { DATA = 1, CONTROL = 2, BURST = 32, MOST_MESSAGES = 256 };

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

static inline void must(ssize_t status, const char *call)
{
    if (status < 0)
        errx(EXIT_FAILURE, "%s: %s", call, fi_strerror((int)-status));
}

/// `ip` may be null.
static inline void open_endpoint(struct side *side, const char *provider, const char *ip)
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
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_TAGGED, .size = (size_t)4 * MOST_MESSAGES};
    MUST(fi_getinfo(FI_VERSION(1, 17), ip, NULL, ip ? FI_SOURCE : 0, wanted, &found));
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

static inline void poll_once(struct side *side)
{
    struct fi_cq_tagged_entry entries[BURST];
    const ssize_t count = fi_cq_read(side->completions, entries, BURST);
    if (count != -FI_EAGAIN) {
        MUST(count);
        side->pending -= count;
    }
}

static inline void settle_to(struct side *side, long pending)
{
    while (side->pending > pending)
        poll_once(side);
}

/// Polls, and returns true, if the post must be tried again.
static inline bool again(struct side *side, ssize_t status)
{
    if (status == -FI_EAGAIN)
        poll_once(side);
    else
        MUST(status);
    return status == -FI_EAGAIN;
}

static inline void receive(struct side *side, void *buffer, size_t length, uint64_t tag)
{
    while (
        again(side, fi_trecv(side->endpoint, buffer, length, NULL, FI_ADDR_UNSPEC, tag, 0, NULL)))
        continue;
    ++side->pending;
}

static inline void transmit(struct side *side, const void *buffer, size_t length, uint64_t tag)
{
    struct fid_ep *endpoint = side->endpoint;
    const bool inject = length <= side->inject_size;
    while (again(side, inject ? fi_tinject(endpoint, buffer, length, side->peer, tag)
                              : fi_tsend(endpoint, buffer, length, NULL, side->peer, tag, NULL)))
        continue;
    side->pending += !inject;
}
