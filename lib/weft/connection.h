/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Connected endpoints. An endpoint listens, or else has one connection in its life. Once connected
 * it talks to that peer alone, with all the operations of weft.h.
 *
 * Events are completions with WEFT_CONNECTION, the endpoint's context, and a weft_event in `tag`.
 * They go to `events`, a queue of the endpoint's worker; or if that is NULL, with its receives.
 */
#ifndef WEFT_CONNECTION_H
#define WEFT_CONNECTION_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    WEFT_MAX_PRIVATE = 256,   /**< Bytes of private data. */
    WEFT_MAX_REQUESTS = 1024, /**< Reported by a listener and not yet answered. Others wait. */
};

typedef enum weft_event {
    /** `data` names the request. Its private data is in `buffer` until it is answered. */
    WEFT_REQUESTED = 1,
    /**
     * How weft_connect or weft_accept ended. If it succeeded, `peer` is the other side. The private
     * data of an acceptance or a rejection is in `buffer` until the endpoint closes.
     */
    WEFT_CONNECTED,
    /**
     * The connection is over: WEFT_OK after either side's weft_shutdown. What was pending fails.
     * Messages that had come can still be received.
     */
    WEFT_SHUT_DOWN,
} weft_event;

/** Reports requests from now on. The endpoint goes on working as any other. */
WEFT_API weft_status weft_listen(weft_endpoint *listener, weft_cq *events);

/** Fails unless `listener` takes the request within the connect timeout. Its answer may be slow. */
WEFT_API weft_status weft_connect(weft_endpoint *endpoint, weft_peer listener, const void *data,
                                  size_t length, weft_cq *events);

/**
 * Connects `endpoint` to the requester, which must be able to reach its address. It may be of any
 * worker and runtime. WEFT_ERR_PEER_GONE: the requester has left, and the request is dropped.
 */
WEFT_API weft_status weft_accept(weft_endpoint *listener, uint64_t request, weft_endpoint *endpoint,
                                 const void *data, size_t length, weft_cq *events);

/** The requester's WEFT_CONNECTED fails with WEFT_ERR_REJECTED. */
WEFT_API weft_status weft_reject(weft_endpoint *listener, uint64_t request, const void *data,
                                 size_t length);

/**
 * Refuses further sends, cancels what a fence holds back, and ends the connection once the sends
 * that have completed have arrived. Both sides get WEFT_SHUT_DOWN. It is refused before
 * WEFT_CONNECTED, and does nothing if the connection is ending or over. If it lacks room or memory,
 * it has cancelled all the same: call it again.
 */
WEFT_API weft_status weft_shutdown(weft_endpoint *endpoint);

#ifdef __cplusplus
}
#endif

#endif
