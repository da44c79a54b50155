/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Connected endpoints. An endpoint can either listen, or make one connection in its lifetime. Once
 * connected, it talks only to that peer, with all the operations of weft.h.
 *
 * Each event is a completion with WEFT_CONNECTION, the endpoint's `context`, and a weft_event in
 * `tag`. Events go to `events`, which must be a queue of the endpoint's worker. If `events` is
 * NULL, they go to the endpoint's receive queue.
 */
#ifndef WEFT_CONNECTION_H
#define WEFT_CONNECTION_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    WEFT_MAX_PRIVATE = 256, /**< The most bytes of private data. */
    /** The most unanswered requests that a listener reports. Further requests wait. */
    WEFT_MAX_REQUESTS = 1024,
};

typedef enum weft_event {
    /**
     * A client asks to connect. Pass the completion's `data` to weft_accept or weft_reject as
     * `request`. The client's private data is in `buffer` until you do.
     */
    WEFT_REQUESTED = 1,
    /**
     * weft_connect or weft_accept has finished. If it succeeded, `peer` is the other side. The
     * private data of an acceptance or a rejection is in `buffer` until the endpoint closes.
     */
    WEFT_CONNECTED,
    /**
     * The connection has ended. The status is WEFT_OK if either side called weft_shutdown. Pending
     * operations fail, but you can still receive messages that had already arrived.
     */
    WEFT_SHUT_DOWN,
} weft_event;

/** Makes the endpoint report connection requests. It also remains an ordinary endpoint. */
WEFT_API weft_status weft_listen(weft_endpoint *listener, weft_cq *events);

/**
 * Asks `listener` for a connection, and sends it `data` as private data. WEFT_CONNECTED reports the
 * result. The attempt fails unless the listener takes the request within `connect_timeout`, but the
 * listener may take longer to accept or reject it.
 */
WEFT_API weft_status weft_connect(weft_endpoint *endpoint, weft_peer listener, const void *data,
                                  size_t length, weft_cq *events);

/**
 * Accepts a request, and connects `endpoint` to the client. `endpoint` may belong to any worker and
 * runtime, but the client must be able to reach its address. If the client has left, the call drops
 * the request and returns WEFT_ERR_PEER_GONE.
 */
WEFT_API weft_status weft_accept(weft_endpoint *listener, uint64_t request, weft_endpoint *endpoint,
                                 const void *data, size_t length, weft_cq *events);

/** Rejects a request. The client's WEFT_CONNECTED event has the status WEFT_ERR_REJECTED. */
WEFT_API weft_status weft_reject(weft_endpoint *listener, uint64_t request, const void *data,
                                 size_t length);

/**
 * Ends the connection. Weft refuses further sends, cancels the operations that wait behind a fence,
 * and disconnects once the completed sends have arrived. Both sides then get WEFT_SHUT_DOWN.
 *
 * The call is refused before WEFT_CONNECTED, and does nothing if the connection is ending or has
 * ended. If it fails for lack of room or memory, it has still canceled those operations; call it
 * again.
 */
WEFT_API weft_status weft_shutdown(weft_endpoint *endpoint);

#ifdef __cplusplus
}
#endif

#endif
