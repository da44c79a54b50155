// SPDX-License-Identifier: BSD-3-Clause
#include "contender.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

static ucp_worker_h worker;
static ucp_ep_h endpoint;
static long pending;

static void check(ucs_status_t status)
{
    if (status != UCS_OK)
        errx(EXIT_FAILURE, "UCX failed: %s", ucs_status_string(status));
}

static void open_worker(void *own_address)
{
    ucp_context_h context;
    const ucp_params_t tagged = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    check(ucp_init(&tagged, NULL, &context));
    check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    ucp_worker_attr_t own = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    check(ucp_worker_query(worker, &own));
    check(own.address_length <= LONGEST_ADDRESS ? UCS_OK : UCS_ERR_BUFFER_TOO_SMALL);
    memcpy(own_address, own.address, own.address_length);
}

static void connect_to(const void *peer_address, bool leads)
{
    (void)leads;
    const ucp_ep_params_t remote = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = peer_address};
    check(ucp_ep_create(worker, &remote, &endpoint));
}

static void on_sent(void *request, ucs_status_t status, void *unused)
{
    (void)unused;
    check(status);
    --pending;
    ucp_request_free(request);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *unused)
{
    (void)info;
    on_sent(request, status, unused);
}

static void count_unless_done(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        ++pending;
    else
        check(UCS_PTR_STATUS(request));
}

// The records are static, so that a post does not pay for zeroing the members that it leaves out.

static void post_send(void *buffer, size_t length, int tag)
{
    static const ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                            .cb.send = on_sent};
    count_unless_done(ucp_tag_send_nbx(endpoint, buffer, length, (ucp_tag_t)tag, &how));
}

static void post_receive(void *buffer, size_t length, int tag)
{
    static const ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                            .cb.recv = on_received};
    count_unless_done(ucp_tag_recv_nbx(worker, buffer, length, (ucp_tag_t)tag, UINT64_MAX, &how));
}

static void poll_once(void) { ucp_worker_progress(worker); }

static void finish(void)
{
    while (pending != 0)
        poll_once();
}

const struct contender with_ucx = {
    .name = "ucx",
    .open = open_worker,
    .connect = connect_to,
    .post_send = post_send,
    .post_receive = post_receive,
    .finish = finish,
    .poll = poll_once,
};
