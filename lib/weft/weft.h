/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Weft's C ABI: reliable, ordered, tagged messages, remote memory and atomics in poll mode.
 *
 * A worker, with all that was opened on it, is used by one thread at a time, unless it is
 * WEFT_THREAD_SAFE. Calls that take a runtime may come from any thread. Only weft_wait,
 * weft_launch, weft_runtime_report, weft_endpoint_rebind_sends, the close calls and name resolution
 * block. In a forked child, calls on the parent's objects are refused, and closing them does
 * nothing.
 *
 * Later releases only add to this, in these ways:
 * - A structure that starts with `size` gains members. Set `size` to its `sizeof`, and zero the
 *   members that you do not use. In one that Weft fills in, `size` then says how much it filled.
 * - An operation gains flags, which an older library refuses. A flag may say that the operation is
 *   the first member of a longer structure.
 * - Completions gain flags, and calls gain errors. Ignore the flags that you do not know.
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
typedef struct weft_counter weft_counter;   /**< Counts operations as they end. */
typedef struct weft_endpoint weft_endpoint; /**< One address and one matching scope. */

/** Another endpoint, or this one. A handle holds for every endpoint of its runtime. */
typedef uint64_t weft_peer;

/** A message that was claimed, until it is received or discarded. */
typedef uint64_t weft_message;

enum {
    WEFT_ANY_PEER = 0,        /**< As the source of a receive: whoever sends. */
    WEFT_MAX_SEGMENTS = 8,    /**< Segments in one operation. */
    WEFT_MAX_INJECT = 4096,   /**< Bytes in a send or write with WEFT_INJECT. */
    WEFT_MAX_ATOMIC = 2048,   /**< Bytes that one atomic operation covers. */
    WEFT_MAX_LENT = 65536,    /**< The largest `lend_limit`. */
    WEFT_MAX_DATAGRAM = 1400, /**< Bytes in a send of an endpoint with WEFT_DATAGRAM. */
    WEFT_ADDRESS_TEXT = 64,   /**< Bytes that hold any address as text, with its NUL. */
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
    WEFT_ERR_REJECTED = -11,      /**< Another job key or wire version; or weft_reject. */
    WEFT_ERR_PROTOCOL = -12,      /**< The peer sent what the protocol does not allow. */
    WEFT_ERR_UNDELIVERED = -13,   /**< Closed, although messages had not arrived. */
    WEFT_ERR_NOT_FOUND = -14,     /**< Nothing to peek at, or to cancel. */
    WEFT_ERR_KEY = -15,           /**< No region has that key; when opening one, another has it. */
    WEFT_ERR_RANGE = -16,         /**< The bytes are not all within the region. */
    WEFT_ERR_RIGHTS = -17,        /**< The region does not allow that access. */
    WEFT_ERR_ALIGNMENT = -18,     /**< The target of an atomic is not aligned for its type. */
    WEFT_ERR_MISMATCH = -19, /**< The members of a group differ in their lists or operations. */
    WEFT_ERR_FENCE = -20,    /**< Not started, because an operation before its fence failed. */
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
 * For a library in another's process. `options` are those of weft_runtime_start, separated by
 * spaces. If EAL is running, only Weft's `--vdev` options count. Otherwise it is started on a
 * thread that then ends, so the caller keeps its cores and its signals.
 */
WEFT_API weft_status weft_runtime_open(const char *options, weft_runtime **runtime);

/**
 * Sets the job key in place of the environment's `WEFT_JOB_KEY`. Endpoints talk only if their keys
 * are equal. With no key, a local peer must be the same user, and over a network the key is that of
 * the file `$XDG_CONFIG_HOME/weft/job-key`. Busy once a worker is open.
 */
WEFT_API weft_status weft_runtime_set_job_key(weft_runtime *runtime, const void *key,
                                              size_t length);

/** Frees the runtime and its pool, and leaves EAL running. Busy while a worker is open. */
WEFT_API weft_status weft_runtime_close(weft_runtime *runtime);

/** Takes a buffer from the shared pool. Local peers copy to and from it without system calls. */
WEFT_API weft_status weft_buffer_alloc(weft_runtime *runtime, size_t length, void **buffer);
/** Busy while a region in it is open. */
WEFT_API weft_status weft_buffer_free(weft_runtime *runtime, void *buffer);

/* Addresses and peers */

/** Where an endpoint is. Plain bytes with a version: send them to other hosts as they are. */
typedef struct weft_address {
    uint8_t bytes[64];
} weft_address;

/** Reads `HOST:PORT`, `[IPV6]:PORT`, or either with `/N` for a worker's further endpoints. */
WEFT_API weft_status weft_address_parse(const char *text, weft_address *address);
WEFT_API weft_status weft_address_format(const weft_address *address, char text[WEFT_ADDRESS_TEXT]);

/**
 * Names an address. Nothing is sent until the peer is first used. An address that is known
 * already, because it was added or has sent to us, keeps its handle. A peer on this host is one
 * peer under all of the host's IPs, and a network link calls it at the one that was added last.
 */
WEFT_API weft_status weft_peer_add(weft_runtime *runtime, const weft_address *address,
                                   weft_peer *peer);
WEFT_API weft_status weft_peer_address(weft_runtime *runtime, weft_peer peer,
                                       weft_address *address);

/**
 * Posts that name the peer are refused from now on, unless it is added again. What was accepted
 * goes on, and the peer may still send: a connection lasts until one side closes.
 */
WEFT_API weft_status weft_peer_remove(weft_runtime *runtime, weft_peer peer);

/* Workers, completion queues and counters */

typedef struct weft_worker_options {
    size_t size;
    /**
     * `HOST:PORT`; port 0 takes a free one. NULL is a free port, which other hosts can reach only
     * if a network link was named with `--vdev`.
     */
    const char *listen;
    uint64_t flags; /**< WEFT_BACKGROUND, WEFT_THREAD_SAFE. */
} weft_worker_options;

/** Call it on the thread that will poll: pools lie on that thread's NUMA node. */
WEFT_API weft_status weft_worker_open(weft_runtime *runtime, const weft_worker_options *options,
                                      weft_worker **worker);
/** Busy while anything that was opened on it is open. */
WEFT_API weft_status weft_worker_close(weft_worker *worker);

/** A descriptor for poll or epoll, which the worker owns. Do not read it. */
WEFT_API weft_status weft_worker_descriptor(weft_worker *worker, int *fd);

/**
 * WEFT_OK: sleep until the descriptor is readable, then poll; make no other call on the worker in
 * between. WEFT_AGAIN: there is work, or an unread completion, or something has happened since the
 * last call of this: poll, look at what you wait for, and arm again. Not for a post's WEFT_AGAIN.
 * Call weft_worker_descriptor first.
 */
WEFT_API weft_status weft_worker_arm(weft_worker *worker);

struct rte_mbuf;

/**
 * Offers the worker packets that the application has read from a port of its own (a `weft_ethdev`
 * with `attached=1`). It takes those addressed to it, for its next poll. The others stay the
 * caller's, in order at the start of `packets`. Returns how many those are.
 */
WEFT_API size_t weft_worker_input(weft_worker *worker, struct rte_mbuf **packets, size_t count);

/** Reads the application's port once, and calls weft_worker_input, but nothing else of Weft's. */
typedef void weft_feeder(weft_worker *worker, void *context);

/**
 * weft_wait and the close calls wait for peers. They call `feeder` between their polls, so that
 * answers get through a port that the application owns. NULL removes it.
 */
WEFT_API void weft_worker_set_feeder(weft_worker *worker, weft_feeder *feeder, void *context);

WEFT_API weft_status weft_cq_open(weft_worker *worker, weft_cq **cq);
/** Drops unread completions. Busy while an endpoint is bound to it. */
WEFT_API weft_status weft_cq_close(weft_cq *cq);

/* Flags: options of an operation, and facts in its completion. */
#define WEFT_SEND (1U << 0)      /**< Completion: of a send. */
#define WEFT_RECV (1U << 1)      /**< Completion: of a receive. */
#define WEFT_UNTAGGED (1U << 2)  /**< Matches in arrival order, and never a tagged operation. */
#define WEFT_DATA (1U << 3)      /**< `data` travels with the operation. */
#define WEFT_INJECT (1U << 4)    /**< Send, write: the buffer is free when the call returns. */
#define WEFT_QUIET (1U << 5)     /**< No completion unless the operation fails. */
#define WEFT_MORE (1U << 6)      /**< May wait for the next operation to this peer, or a poll. */
#define WEFT_FENCE (1U << 7)     /**< Starts once all earlier ones to this peer have succeeded. */
#define WEFT_ARRIVED (1U << 8)   /**< Send: completes once the peer has taken it off the link. */
#define WEFT_DELIVERED (1U << 9) /**< Send: completes once it is in a receive's buffer. */
#define WEFT_ATOMIC (1U << 12)   /**< Completion: of an atomic. */
#define WEFT_REMOTE (1U << 13)   /**< Completion: of a peer's write or atomic with WEFT_DATA. */
#define WEFT_MULTI (1U << 14)    /**< Completion: of one message in a multi-receive buffer. */
#define WEFT_RELEASED (1U << 15) /**< Completion: a multi-receive buffer is yours again. */
#define WEFT_CLAIM (1U << 16)    /**< Peek: hide it from all else. Completion: `message` is set. */
#define WEFT_AT_ONCE (1U << 18)  /**< If it is done within the call: WEFT_OK, and no completion. */
#define WEFT_MAIL (1U << 19)     /**< Completion: of weft_mailbox_post (lcores.h). */
#define WEFT_COLLECTIVE (1U << 20) /**< Completion: of an operation of collective.h. */
#define WEFT_CONNECTION (1U << 21) /**< Completion: an event of connection.h. */

/* Flags that also open something. They are as wide as its options, so that `&= ~FLAG` is safe. */
#define WEFT_READ                                                                                  \
    (1ULL << 10)                /**< Completion: of a read or a fetching atomic. Region: a right.  \
                                 */
#define WEFT_WRITE (1ULL << 11) /**< Completion: of a write or a plain atomic. Region: a right. */
#define WEFT_PEER_EVENT (1ULL << 17) /**< Completion: `peer` has failed. Endpoint: report that. */

/* Flags that only open something. They leave the low 32 bits to operations and completions. */
#define WEFT_BACKGROUND (1ULL << 32)  /**< Worker: a thread runs it while no one polls it. */
#define WEFT_THREAD_SAFE (1ULL << 33) /**< Worker: any threads may use it at once. */
#define WEFT_DATAGRAM (1ULL << 34)    /**< Endpoint: each message is one packet, and may be lost. */
#define WEFT_OWN_NUMBER (1ULL << 35)  /**< Endpoint: take the given number. */
#define WEFT_OWN_KEY (1ULL << 36)     /**< Region: use the given key. */
#define WEFT_BY_ADDRESS (1ULL << 37)  /**< Region: peers' offsets are addresses in this process. */

typedef struct weft_completion {
    union {
        void *context; /**< As posted; with WEFT_REMOTE and WEFT_PEER_EVENT, the endpoint's. */
        weft_message message; /**< With WEFT_CLAIM. */
    };
    void *buffer;   /**< Receive, WEFT_REMOTE: where the bytes start. */
    size_t length;  /**< Bytes sent, or stored. */
    size_t lost;    /**< Receive: bytes that did not fit. */
    uint64_t tag;   /**< The message's tag, or the region's key. */
    uint64_t data;  /**< With WEFT_DATA: the immediate data. */
    weft_peer peer; /**< The destination, or the sender (who need not have been added). */
    uint32_t flags; /**< Those marked "Completion", with WEFT_UNTAGGED and WEFT_DATA. */
    weft_status status;
} weft_completion;

/**
 * Runs the queue's worker once, then moves up to `capacity` completions out, oldest first.
 * Returns how many. A capacity of 0 only makes progress.
 */
WEFT_API size_t weft_poll(weft_cq *cq, weft_completion *completions, size_t capacity);

/**
 * As weft_poll, but spins briefly and then sleeps until the queue has a completion. Returns 0 after
 * `timeout_ms`, or never if that is -1. A signal does not end it.
 */
WEFT_API size_t weft_wait(weft_cq *cq, weft_completion *completions, size_t capacity,
                          int timeout_ms);

/** One line that says how an operation ended, and names the peer. Lasts as weft_last_error's. */
WEFT_API const char *weft_explain(weft_runtime *runtime, const weft_completion *completion);

typedef struct weft_counts {
    uint64_t done;
    uint64_t failed;
} weft_counts;

WEFT_API weft_status weft_counter_open(weft_worker *worker, weft_counter **counter);
/** Busy while an endpoint or a region is bound to it. */
WEFT_API weft_status weft_counter_close(weft_counter *counter);
/** Runs the counter's worker once. Quiet operations count too. */
WEFT_API weft_counts weft_counter_poll(weft_counter *counter);

/* Endpoints */

/** Counters of the endpoint's worker. Any may be NULL, and one may stand in several places. */
typedef struct weft_counters {
    weft_counter *send;
    weft_counter *recv;
    weft_counter *read;        /**< With fetching atomics. */
    weft_counter *write;       /**< With plain atomics. */
    weft_counter *remote_read; /**< What peers do through this endpoint. */
    weft_counter *remote_write;
} weft_counters;

typedef struct weft_endpoint_options {
    size_t size;
    const char *listen;  /**< For the endpoint's own worker; see weft_worker_options. */
    weft_worker *worker; /**< NULL: a worker of its own. */
    weft_cq *send_cq;    /**< A queue of `worker`. NULL: the endpoint's own. */
    weft_cq *recv_cq;    /**< Likewise. It also gets WEFT_REMOTE and WEFT_PEER_EVENT. */
    weft_counters counters;
    /**
     * Not 0: buffered receive. The endpoint takes no receives. Each message completes with
     * WEFT_CLAIM, and with its bytes lent in `buffer` until weft_claim or weft_discard. Of one that
     * is longer than this, the first `lend_minimum` bytes are lent and `lost` tells the rest. Such
     * a completion has no `context`, so give each such endpoint its own `recv_cq`.
     */
    size_t lend_limit;
    size_t lend_minimum;
    /** WEFT_PEER_EVENT, WEFT_DATAGRAM, WEFT_OWN_NUMBER, and those for a worker of its own. */
    uint64_t flags;
    void *context; /**< For completions with WEFT_REMOTE, WEFT_PEER_EVENT, WEFT_CONNECTION. */
    /**
     * An endpoint of `worker` whose receives take this one's messages too, and which closes after
     * it. This one takes no posts of receives. Its messages still complete in its own queue.
     */
    weft_endpoint *receiver;
    uint32_t number; /**< With WEFT_OWN_NUMBER: the N of its address. Otherwise the lowest free. */
} weft_endpoint_options;

/** With NULL options the endpoint gets its own worker and one queue for both directions. */
WEFT_API weft_status weft_endpoint_open(weft_runtime *runtime, const weft_endpoint_options *options,
                                        weft_endpoint **endpoint);

/**
 * Cancels posted receives, waits for accepted sends to arrive, and frees the endpoint. After that
 * no side touches its buffers. WEFT_ERR_UNDELIVERED: it is closed, but sends had not arrived.
 * WEFT_ERR_BUSY: a stopped peer is in the middle of a copy; keep the buffers and call again. It is
 * also busy while it has a group open, is another's `receiver`, or something else is open on a
 * worker of its own.
 */
WEFT_API weft_status weft_endpoint_close(weft_endpoint *endpoint);

/**
 * The same, but the receives that it cancels are neither reported nor counted if `flags` has
 * WEFT_RECV, nor the other operations if it has WEFT_SEND. A `receiver`'s are always reported.
 */
WEFT_API weft_status weft_endpoint_close_quietly(weft_endpoint *endpoint, uint32_t flags);

/**
 * Waits for what the endpoint has started, as closing does. From then on its sends, writes, reads
 * and atomics complete in `cq` and are not counted, so that their old queue and counters can be
 * closed while it goes on receiving. Their unread errors move to `cq`.
 * WEFT_ERR_BUSY: some have not finished, or a group is open.
 */
WEFT_API weft_status weft_endpoint_rebind_sends(weft_endpoint *endpoint, weft_cq *cq);

WEFT_API void weft_endpoint_address(const weft_endpoint *endpoint, weft_address *address);

/** The endpoint's own queue. It gets the directions that were not bound to another one. */
WEFT_API weft_cq *weft_endpoint_cq(weft_endpoint *endpoint);
WEFT_API weft_worker *weft_endpoint_worker(weft_endpoint *endpoint);

/** How many more posts would be accepted before the next poll. Injects may find less room. */
typedef struct weft_room {
    size_t sends; /**< With reads, writes and atomics. */
    size_t receives;
} weft_room;

/** For posts to `peer`; with WEFT_ANY_PEER, to whichever peers. */
WEFT_API weft_room weft_endpoint_room(weft_endpoint *endpoint, weft_peer peer);

/** How an endpoint reaches a peer. telemetry.h has what went over it. */
typedef struct weft_path {
    size_t size;
    const char *driver;     /**< Such as "shm"; "self" for itself. It lasts as the endpoint does. */
    size_t eager_limit;     /**< The longest message that goes in one packet. */
    size_t rendezvous_from; /**< The shortest that waits for its receive. */
    const char *why; /**< One line on the links that come before this one. It lasts likewise. */
} weft_path;

/** WEFT_ERR_UNREACHABLE if the two are not connected. */
WEFT_API weft_status weft_endpoint_path(weft_endpoint *endpoint, weft_peer peer, weft_path *path);

/* Messages */

typedef struct weft_segment {
    void *base;
    size_t length;
} weft_segment;

/**
 * A send. The buffers stay in use until it completes; this record and `segments` do not. Without
 * WEFT_ARRIVED or WEFT_DELIVERED it completes as soon as they are free.
 */
typedef struct weft_send_op {
    const void *buffer;
    size_t length;
    weft_peer peer;
    uint64_t tag;
    uint64_t data;
    void *context;
    const weft_segment *segments; /**< Instead of `buffer` and `length`, if `segment_count` > 0. */
    uint32_t segment_count;
    /**
     * WEFT_UNTAGGED, WEFT_DATA, WEFT_INJECT, WEFT_QUIET, WEFT_AT_ONCE, WEFT_MORE, WEFT_FENCE,
     * WEFT_ARRIVED, WEFT_DELIVERED.
     */
    uint32_t flags;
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

/** Returns WEFT_QUEUED, WEFT_AGAIN or a refusal; WEFT_OK only with WEFT_QUIET or WEFT_AT_ONCE. */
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

/**
 * Posts one buffer for many messages, which are stored end to end. Each completes with WEFT_MULTI.
 * The buffer is withdrawn when fewer than `min_free` bytes are left, when the next message does not
 * fit behind the others, or by weft_cancel. After its last message it completes, even if it is
 * quiet, with WEFT_RELEASED and the bytes used. It has one segment, and `min_free` is below 4 GiB.
 */
WEFT_API weft_status weft_recv_multi(weft_endpoint *endpoint, const weft_recv_op *op,
                                     size_t min_free);

/**
 * Describes the waiting message that `op` would take, with its full length, or returns
 * WEFT_ERR_NOT_FOUND. It does not poll. One that names a peer connects to it, and once that has
 * failed and left no such message, returns the peer's error. `op` has no buffer; its flags are
 * WEFT_UNTAGGED, WEFT_CLAIM.
 */
WEFT_API weft_status weft_peek(weft_endpoint *endpoint, const weft_recv_op *op,
                               weft_completion *found);
/** Receives a claimed message into the buffers of `op`, whose peer and tag play no part. */
WEFT_API weft_status weft_claim(weft_endpoint *endpoint, weft_message message,
                                const weft_recv_op *op);
/** Drops a claimed message. For its sender that is a delivery. */
WEFT_API weft_status weft_discard(weft_endpoint *endpoint, weft_message message);

/**
 * Withdraws an operation with this context: a receive that no message has matched, or one to a peer
 * that has not begun to leave. It completes with WEFT_ERR_CANCELED. WEFT_ERR_NOT_FOUND: there is
 * none, or it is too late and it ends as it would have. A multi-receive buffer stays in use until
 * it is released.
 */
WEFT_API weft_status weft_cancel(weft_endpoint *endpoint, const void *context);

/* Remote memory */

typedef struct weft_region_options {
    size_t size;
    void *memory; /**< In the shared pool, local peers mostly reach it by loads and stores. */
    size_t length;
    uint64_t key;   /**< With WEFT_OWN_KEY. Otherwise Weft draws one that cannot be guessed. */
    uint64_t flags; /**< WEFT_READ, WEFT_WRITE, WEFT_OWN_KEY, WEFT_BY_ADDRESS. */
    weft_counter *writes; /**< Or NULL. Counts what peers change; all then go through this side. */
} weft_region_options;

/**
 * Lets peers that know `*key` reach the memory, through any endpoint of the worker, which must go
 * on being polled.
 */
WEFT_API weft_status weft_region_open(weft_worker *worker, const weft_region_options *options,
                                      uint64_t *key);

/**
 * After this no peer touches the memory, and operations under way on it fail. WEFT_ERR_BUSY: a
 * stopped peer is in the middle of a copy; keep the memory and call again.
 */
WEFT_API weft_status weft_region_close(weft_worker *worker, uint64_t key);

/**
 * A read or a write. It completes once the bytes are in place. Without WEFT_FENCE it is in no
 * order with other operations. With WEFT_DATA the target gets a completion, after the bytes.
 * Unless it has 1, 2, 4 or 8 bytes, a write may store some of them twice.
 */
typedef struct weft_rma_op {
    void *buffer;
    size_t length;
    weft_peer peer;
    uint64_t key;
    uint64_t offset; /**< In the region. */
    uint64_t data;
    void *context;
    const weft_segment *segments; /**< Instead of `buffer` and `length`, if `segment_count` > 0. */
    uint32_t segment_count;
    /** WEFT_QUIET, WEFT_AT_ONCE, WEFT_MORE, WEFT_FENCE; to write, WEFT_DATA and WEFT_INJECT. */
    uint32_t flags;
} weft_rma_op;

/** Each returns as weft_send does. */
WEFT_API weft_status weft_write(weft_endpoint *endpoint, const weft_rma_op *op);
WEFT_API weft_status weft_read(weft_endpoint *endpoint, const weft_rma_op *op);

/* Atomics */

typedef enum weft_type {
    WEFT_INT8,
    WEFT_UINT8,
    WEFT_INT16,
    WEFT_UINT16,
    WEFT_INT32,
    WEFT_UINT32,
    WEFT_INT64,
    WEFT_UINT64,
    WEFT_INT128,
    WEFT_UINT128,
    WEFT_FLOAT,
    WEFT_DOUBLE,
    WEFT_LONG_DOUBLE, /**< In the target's own format. */
    WEFT_FLOAT_COMPLEX,
    WEFT_DOUBLE_COMPLEX,
    WEFT_LONG_DOUBLE_COMPLEX,
} weft_type;

/** What becomes of each target element t, with its operand a and its compare value c. */
typedef enum weft_operator {
    WEFT_OP_MIN,         /**< Not for complex types. */
    WEFT_OP_MAX,         /**< Not for complex types. */
    WEFT_OP_SUM,         /**< t + a; integers wrap. */
    WEFT_OP_DIFFERENCE,  /**< t - a */
    WEFT_OP_PRODUCT,     /**< t * a */
    WEFT_OP_LOGICAL_OR,  /**< 0 or 1 */
    WEFT_OP_LOGICAL_AND, /**< 0 or 1 */
    WEFT_OP_LOGICAL_XOR, /**< 0 or 1 */
    WEFT_OP_OR,          /**< t | a, for integers */
    WEFT_OP_AND,         /**< t & a, for integers */
    WEFT_OP_XOR,         /**< t ^ a, for integers */
    WEFT_OP_LOAD,        /**< t; it needs `result` and no operand. */
    WEFT_OP_STORE,       /**< a */
    WEFT_OP_SWAP_IF_EQ,  /**< a, if c == t */
    WEFT_OP_SWAP_IF_NE,  /**< a, if c != t */
    WEFT_OP_SWAP_IF_LE,  /**< a, if c <= t; this and the next three not for complex types */
    WEFT_OP_SWAP_IF_LT,  /**< a, if c < t */
    WEFT_OP_SWAP_IF_GE,  /**< a, if c >= t */
    WEFT_OP_SWAP_IF_GT,  /**< a, if c > t */
    WEFT_OP_MASKED_SWAP, /**< (a & c) | (t & ~c), for integers */
    WEFT_OP_AND_XOR,     /**< (t & a) ^ c, for integers */
} weft_operator;

/**
 * Each element is changed atomically against other atomics of its type, from any peer and link.
 * Atomics to one peer are applied in order. `operand` and `compare` are free when the call returns.
 */
typedef struct weft_atomic_op {
    const void *operand;
    const void *compare; /**< From WEFT_OP_SWAP_IF_EQ on. */
    void *result;        /**< Gets the old values, which takes WEFT_READ. NULL: a plain atomic. */
    size_t count;        /**< Elements. */
    weft_peer peer;
    uint64_t key;
    uint64_t offset;
    uint64_t data;
    void *context;
    const weft_segment *segments; /**< Instead of `result`, if `segment_count` > 0. */
    uint32_t segment_count;
    uint32_t flags; /**< WEFT_QUIET, WEFT_AT_ONCE, WEFT_MORE, WEFT_FENCE, WEFT_DATA. */
    uint16_t op;    /**< A weft_operator. */
    uint16_t type;  /**< A weft_type. */
} weft_atomic_op;

/** Returns as weft_send does. */
WEFT_API weft_status weft_atomic(weft_endpoint *endpoint, const weft_atomic_op *op);

/** The bytes of one element, or 0 if the type does not have that operator. */
WEFT_API size_t weft_atomic_size(weft_operator op, weft_type type);

#ifdef __cplusplus
}
#endif

#endif
