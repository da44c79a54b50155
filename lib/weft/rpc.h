/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Remote calls. Any reliable endpoint can make calls and serve them, beside its other operations.
 * Requests and replies never match a receive.
 *
 * A server posts no receives. Each request is a completion with WEFT_REQUEST in the endpoint's
 * receive queue, and the calls that a client makes to one handle come in their order:
 *
 * | Member    | Holds                                                                    |
 * |-----------|--------------------------------------------------------------------------|
 * | `tag`     | the method                                                               |
 * | `context` | what weft_serve was given for that method                                |
 * | `data`    | the request's handle, for weft_reply and weft_fetch                      |
 * | `peer`    | the client                                                               |
 * | `buffer`  | the request's `length` bytes, until you reply or close the endpoint      |
 * | `lost`    | 0, or the length of a request above WEFT_MAX_IN_PLACE, see weft_fetch    |
 *
 * Answer each request once with weft_reply, at any time and in any order.
 */
#ifndef WEFT_RPC_H
#define WEFT_RPC_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    /** Weft has a buffer for a request of up to this length, and copies a reply of that length. */
    WEFT_MAX_IN_PLACE = 4096,
    WEFT_MAX_CALLS = 1 << 20, /**< The most pending calls of an endpoint. Then posts try again. */
};

/** Describes a call. Weft uses both buffers until the call completes, and never after that. */
typedef struct weft_call_op {
    const void *request;
    size_t request_length;
    void *reply;
    size_t reply_room;
    weft_peer peer;
    void *context;
    uint32_t method;
    uint32_t timeout_ms; /**< Counted from the post. 0 waits for as long as the peer lives. */
    uint32_t flags;      /**< WEFT_MORE. */
} weft_call_op;

/**
 * Posts a call, which the server gets at most once. Returns WEFT_QUEUED, WEFT_AGAIN or an error.
 *
 * The call is reported and counted as a send is. Its completion has WEFT_CALL, the method in `tag`,
 * the reply in `buffer` and `length`, and one of these statuses:
 * - WEFT_OK, or WEFT_ERR_TRUNCATED if `lost` bytes of the reply did not fit.
 * - WEFT_ERR_SERVER: the server replied with the code in `data`.
 * - WEFT_ERR_METHOD: the peer does not serve the method.
 * - WEFT_ERR_TIMEOUT, WEFT_ERR_CANCELED after weft_cancel, or the error of a lost peer.
 *
 * If a failed call has WEFT_NOT_RUN, the server has not got it and never will, so you can safely
 * repeat it. Otherwise it may have run, or may still run.
 */
WEFT_API weft_status weft_call(weft_endpoint *endpoint, const weft_call_op *op);

/**
 * Makes the endpoint report the requests for `method`, with this `context`. Weft itself answers
 * requests for other methods with WEFT_ERR_METHOD, so call this before the worker first runs.
 * Calling it again for the method replaces the context.
 */
WEFT_API weft_status weft_serve(weft_endpoint *endpoint, uint32_t method, void *context);

/**
 * Brings a request that has `lost` bytes into `buffer`, which must have room for all of them.
 * Returns WEFT_QUEUED or an error. To refuse the request instead, reply without fetching it.
 *
 * The request is then reported a second time, with all of it in `buffer`. If that completion has an
 * error, the client has given up or gone. The buffer is yours again, and the request takes no
 * reply.
 */
WEFT_API weft_status weft_fetch(weft_endpoint *endpoint, uint64_t request, void *buffer,
                                size_t length);

typedef struct weft_reply_op {
    const void *buffer; /**< It may be the request's own. */
    size_t length;
    uint64_t request;
    void *context;
    uint32_t code;  /**< If not 0, the call fails with WEFT_ERR_SERVER. It still gets the bytes. */
    uint32_t flags; /**< WEFT_MORE. */
} weft_reply_op;

/**
 * Answers a request. The reply reaches only the connection that asked, and is dropped if that has
 * ended or the client has given up.
 *
 * WEFT_OK means that the buffer is free and no completion follows. That is the result for every
 * reply of up to WEFT_MAX_IN_PLACE bytes. After WEFT_QUEUED, Weft uses the buffer until a
 * completion with WEFT_SEND, the `context`, and the request's handle in `data`. After WEFT_AGAIN or
 * an error, the request is still unanswered.
 */
WEFT_API weft_status weft_reply(weft_endpoint *endpoint, const weft_reply_op *op);

#ifdef __cplusplus
}
#endif

#endif
