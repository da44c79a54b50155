/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Weft's C ABI: reliable, ordered, tagged messages in poll mode.
 *
 * A worker, with its endpoints and completion queues, is used by one thread at a time. Calls that
 * take a runtime may come from any thread. Only the close calls and name resolution block.
 *
 * A structure that starts with `size` may grow in later releases: set `size` to its `sizeof` and
 * zero the members that you do not use.
 */
#ifndef WEFT_WEFT_H
#define WEFT_WEFT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_API __attribute__((visibility("default")))

typedef struct weft_runtime weft_runtime;   /**< EAL, configuration, peers and the shared pool. */
typedef struct weft_worker weft_worker;     /**< Links and pools; the unit of polling. */
typedef struct weft_cq weft_cq;             /**< A completion queue. It cannot overflow. */
typedef struct weft_endpoint weft_endpoint; /**< One address and one matching scope. */

/** Another endpoint, or this one. A handle holds for every endpoint of its runtime. */
typedef uint64_t weft_peer;

enum {
    WEFT_ANY_PEER = 0,      /**< As the source of a receive: whoever sends. */
    WEFT_MAX_SEGMENTS = 8,  /**< Segments in one send or receive. */
    WEFT_MAX_INJECT = 4096, /**< Bytes in a send with WEFT_INJECT. */
    WEFT_ADDRESS_TEXT = 64, /**< Bytes that hold any address as text, with its NUL. */
};

/* Errors */

/** Negative values mean that the call changed nothing, or that the operation failed. */
typedef enum weft_status {
    WEFT_OK = 0,                  /**< Done. From a post: no completion follows. */
    WEFT_QUEUED = 1,              /**< Accepted; a completion follows (but see WEFT_QUIET). */
    WEFT_AGAIN = -1,              /**< No room now: poll, then post again. */
    WEFT_ERR_INVALID = -2,        /**< A wrong argument, option, address or handle. */
    WEFT_ERR_LIMIT = -3,          /**< Past one of Weft's stated limits. */
    WEFT_ERR_RESOURCE = -4,       /**< The host refused memory, a descriptor or a device. */
    WEFT_ERR_ADDRESS_IN_USE = -5, /**< Another worker listens there. */
    WEFT_ERR_BUSY = -6,           /**< Still in use, and left open. */
    WEFT_ERR_TRUNCATED = -7,      /**< The message was longer than the receive buffer. */
    WEFT_ERR_CANCELED = -8,       /**< Withdrawn before it finished. */
    WEFT_ERR_UNREACHABLE = -9,    /**< No link leads to the peer, or nothing answers there. */
    WEFT_ERR_PEER_GONE = -10,     /**< The peer closed, exited or fell silent. */
    WEFT_ERR_REJECTED = -11,      /**< The peer has another job key or wire version. */
    WEFT_ERR_PROTOCOL = -12,      /**< The peer sent what the protocol does not allow. */
    WEFT_ERR_UNDELIVERED = -13,   /**< Closed, although accepted sends had not arrived. */
} weft_status;

/** A few fixed words for a status. */
WEFT_API const char *weft_status_text(weft_status status);

/**
 * One line with the cause and the remedy of this thread's last `WEFT_ERR_*` result.
 * It lasts until the thread's next call to Weft.
 */
WEFT_API const char *weft_last_error(void);

/* Runtime */

/**
 * Starts EAL from the command line, which can be done once in a process.
 *
 * EAL's options end at `--`. Without a `--` all arguments are EAL's if the first one starts with
 * a dash, and none otherwise. On success `*argc` and `*argv` hold the program's name and the
 * remaining arguments.
 */
WEFT_API weft_status weft_runtime_start(int *argc, char ***argv, weft_runtime **runtime);

/** Uses the EAL that is running. Each of `devices` is a `--vdev` value, such as "weft_shm0". */
WEFT_API weft_status weft_runtime_attach(const char *const *devices, size_t count,
                                         weft_runtime **runtime);

/**
 * Sets the job key in place of the environment's `WEFT_JOB_KEY`. Endpoints talk only if their keys
 * are equal. Busy once a worker is open.
 */
WEFT_API weft_status weft_runtime_set_job_key(weft_runtime *runtime, const void *key,
                                              size_t length);

/** Frees the runtime and its pool, and leaves EAL running. Busy while a worker is open. */
WEFT_API weft_status weft_runtime_close(weft_runtime *runtime);

/** Takes a buffer from the shared pool. Local peers copy to and from it without system calls. */
WEFT_API weft_status weft_buffer_alloc(weft_runtime *runtime, size_t length, void **buffer);
WEFT_API weft_status weft_buffer_free(weft_runtime *runtime, void *buffer);

/* Addresses and peers */

/** Where an endpoint is. Plain bytes: send them to other processes and hosts as they are. */
typedef struct weft_address {
    uint8_t bytes[64];
} weft_address;

/** Reads `HOST:PORT`, `[IPV6]:PORT`, or either with `/N` for a worker's further endpoints. */
WEFT_API weft_status weft_address_parse(const char *text, weft_address *address);
WEFT_API weft_status weft_address_format(const weft_address *address, char text[WEFT_ADDRESS_TEXT]);

/**
 * Names an address. Nothing is sent until the peer is first used. An address that is known
 * already, because it was added or has sent to us, keeps its handle.
 */
WEFT_API weft_status weft_peer_add(weft_runtime *runtime, const weft_address *address,
                                   weft_peer *peer);
WEFT_API weft_status weft_peer_address(weft_runtime *runtime, weft_peer peer,
                                       weft_address *address);

/* Workers and completion queues */

typedef struct weft_worker_options {
    size_t size;
    /**
     * `HOST:PORT`; port 0 takes a free one. NULL is a free port, which other hosts can reach only
     * if a network link was named with `--vdev`.
     */
    const char *listen;
} weft_worker_options;

/** Call it on the thread that will poll: pools lie on that thread's NUMA node. */
WEFT_API weft_status weft_worker_open(weft_runtime *runtime, const weft_worker_options *options,
                                      weft_worker **worker);
/** Busy while one of its endpoints or queues is open. */
WEFT_API weft_status weft_worker_close(weft_worker *worker);

struct rte_mbuf;

/**
 * Offers the worker packets that the application has read from a port of its own (a `weft_ethdev`
 * with `attached=1`). It takes those addressed to it, for its next poll. The others stay the
 * caller's, in order at the start of `packets`. Returns how many those are.
 */
WEFT_API size_t weft_worker_input(weft_worker *worker, struct rte_mbuf **packets, size_t count);

/** Reads the application's port once, and calls weft_worker_input. It calls nothing else of Weft's.
 */
typedef void weft_feeder(weft_worker *worker, void *context);

/**
 * The close calls wait for peers' answers. They call `feeder` between their polls, so that those
 * get through a port that the application owns. NULL removes it.
 */
WEFT_API void weft_worker_set_feeder(weft_worker *worker, weft_feeder *feeder, void *context);

WEFT_API weft_status weft_cq_open(weft_worker *worker, weft_cq **cq);
/** Drops unread completions. Busy while an endpoint is bound to it. */
WEFT_API weft_status weft_cq_close(weft_cq *cq);

/* Flags: options of a send or receive, and facts in its completion. */
#define WEFT_SEND (1U << 0)     /**< Completion: of a send. */
#define WEFT_RECV (1U << 1)     /**< Completion: of a receive. */
#define WEFT_UNTAGGED (1U << 2) /**< Matches in arrival order, and never a tagged operation. */
#define WEFT_DATA (1U << 3)     /**< `data` travels with the message. */
#define WEFT_INJECT (1U << 4)   /**< Send: the buffer is free when the call returns. */
#define WEFT_QUIET (1U << 5)    /**< No completion unless the operation fails. */
#define WEFT_MORE (1U << 6)     /**< Send: may wait for the next send to this peer, or a poll. */

typedef struct weft_completion {
    void *context;  /**< As posted. */
    void *buffer;   /**< Receive: where the message starts. */
    size_t length;  /**< Bytes sent, or stored. */
    size_t lost;    /**< Receive: bytes that did not fit. */
    uint64_t tag;   /**< The message's tag. */
    uint64_t data;  /**< With WEFT_DATA: the message's immediate data. */
    weft_peer peer; /**< The destination, or the sender (who need not have been added). */
    uint32_t flags; /**< WEFT_SEND or WEFT_RECV, with WEFT_UNTAGGED and WEFT_DATA. */
    weft_status status;
} weft_completion;

/**
 * Runs the queue's worker once, then moves up to `capacity` completions out, oldest first.
 * Returns how many. A capacity of 0 only makes progress.
 */
WEFT_API size_t weft_poll(weft_cq *cq, weft_completion *completions, size_t capacity);

/** One line that says how an operation ended, and names the peer. Lasts as weft_last_error's. */
WEFT_API const char *weft_explain(weft_runtime *runtime, const weft_completion *completion);

/* Endpoints */

typedef struct weft_endpoint_options {
    size_t size;
    const char *listen;  /**< For the endpoint's own worker; see weft_worker_options. */
    weft_worker *worker; /**< NULL: a worker of its own. */
    weft_cq *send_cq;    /**< A queue of `worker`. NULL: the endpoint's own. */
    weft_cq *recv_cq;    /**< Likewise. */
} weft_endpoint_options;

/** With NULL options the endpoint gets its own worker and one queue for both directions. */
WEFT_API weft_status weft_endpoint_open(weft_runtime *runtime, const weft_endpoint_options *options,
                                        weft_endpoint **endpoint);

/**
 * Cancels posted receives, waits for accepted sends to arrive, and frees the endpoint. After that
 * no side touches its buffers. WEFT_ERR_UNDELIVERED: it is closed, but sends had not arrived.
 * WEFT_ERR_BUSY: a stopped peer is in the middle of a copy; keep the buffers and call again.
 */
WEFT_API weft_status weft_endpoint_close(weft_endpoint *endpoint);

WEFT_API void weft_endpoint_address(const weft_endpoint *endpoint, weft_address *address);

/** The endpoint's own queue. It gets the directions that were not bound to another one. */
WEFT_API weft_cq *weft_endpoint_cq(weft_endpoint *endpoint);

/** How an endpoint reaches a peer, and what it has sent there since it connected. */
typedef struct weft_path {
    size_t size;
    const char *driver;     /**< Such as "shm"; "self" for itself. It lasts as the endpoint does. */
    size_t eager_limit;     /**< The longest message that goes in one packet. */
    size_t rendezvous_from; /**< The shortest that waits for its receive. */
    uint64_t sent_eager;
    uint64_t sent_segmented;
    uint64_t sent_read;    /**< By rendezvous; the receiver read it. */
    uint64_t sent_granted; /**< By rendezvous; sent in packets as the receiver granted them. */
} weft_path;

/** WEFT_ERR_UNREACHABLE if the two are not connected. */
WEFT_API weft_status weft_endpoint_path(weft_endpoint *endpoint, weft_peer peer, weft_path *path);

/* Messages */

typedef struct weft_segment {
    void *base;
    size_t length;
} weft_segment;

/** A send. The buffers stay in use until it completes; this record and `segments` do not. */
typedef struct weft_send_op {
    const void *buffer;
    size_t length;
    weft_peer peer;
    uint64_t tag;
    uint64_t data;
    void *context;
    const weft_segment *segments; /**< Instead of `buffer` and `length`, if `segment_count` > 0. */
    uint32_t segment_count;
    uint32_t flags; /**< WEFT_UNTAGGED, WEFT_DATA, WEFT_INJECT, WEFT_QUIET, WEFT_MORE. */
} weft_send_op;

/** A receive. It takes the oldest message from `peer` whose tag equals `tag` outside `ignore`. */
typedef struct weft_recv_op {
    void *buffer;
    size_t length;
    weft_peer peer; /**< Or WEFT_ANY_PEER. A receive that names its peer fails if the peer does. */
    uint64_t tag;
    uint64_t ignore;
    void *context;
    const weft_segment *segments;
    uint32_t segment_count;
    uint32_t flags; /**< WEFT_UNTAGGED, WEFT_QUIET. */
} weft_recv_op;

/** Returns WEFT_QUEUED, WEFT_AGAIN or a refusal; WEFT_OK only for a quiet send that has left. */
WEFT_API weft_status weft_send(weft_endpoint *endpoint, const weft_send_op *op);
/** Returns WEFT_QUEUED, WEFT_AGAIN or a refusal. */
WEFT_API weft_status weft_recv(weft_endpoint *endpoint, const weft_recv_op *op);

/**
 * Posts operations in order until one is not accepted, and sets `*accepted`. Returns WEFT_OK if
 * all were, or else the result for that one. Sends to one peer share packets and one doorbell.
 */
WEFT_API weft_status weft_send_burst(weft_endpoint *endpoint, const weft_send_op *ops, size_t count,
                                     size_t *accepted);
WEFT_API weft_status weft_recv_burst(weft_endpoint *endpoint, const weft_recv_op *ops, size_t count,
                                     size_t *accepted);

#ifdef __cplusplus
}
#endif

#endif
