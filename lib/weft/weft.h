/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Weft's C ABI: reliable, ordered, tagged messages, remote memory and atomics in poll mode.
 *
 * To "post" an operation is to start it. Its result comes later, as a completion that you read with
 * weft_poll or weft_wait. A "local" peer is one on the same host.
 *
 * Only one thread at a time may use a worker and the objects opened on it, unless the worker has
 * WEFT_THREAD_SAFE. Any thread may make the calls that take a runtime. The only calls that block
 * are weft_wait, weft_launch, weft_job_join, weft_runtime_report, weft_endpoint_rebind_sends, the
 * close calls, and calls that resolve a host name. In a forked child, calls on the parent's objects
 * are refused, and closing those objects does nothing.
 *
 * Later releases only add to this ABI, in these ways:
 * - A structure that starts with `size` may gain members. Set `size` to its `sizeof`, and zero the
 *   members that you do not use. If Weft fills in the structure, it sets `size` to the number of
 *   bytes that it filled.
 * - An operation may gain flags, which an older library refuses. A new flag may mean that the
 *   operation is the first member of a longer structure.
 * - Completions may gain flags, and calls may gain errors. Ignore flags that you do not know.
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
typedef struct weft_worker weft_worker;     /**< Owns links and pools. A poll runs one worker. */
typedef struct weft_cq weft_cq;             /**< A completion queue. It cannot overflow. */
typedef struct weft_counter weft_counter;   /**< Counts finished operations. */
typedef struct weft_endpoint weft_endpoint; /**< Has an address; you post operations on it. */

/** A handle for an endpoint's address. It is valid on every endpoint of its runtime. */
typedef uint64_t weft_peer;

/** A handle for a claimed message. It is valid until weft_claim or weft_discard. */
typedef uint64_t weft_message;

enum {
    WEFT_ANY_PEER = 0,        /**< As the source of a receive: accept any sender. */
    WEFT_MAX_SEGMENTS = 8,    /**< The most segments in one operation. */
    WEFT_MAX_INJECT = 4096,   /**< The most bytes in a send or write with WEFT_INJECT. */
    WEFT_MAX_ATOMIC = 2048,   /**< The most bytes that one atomic operation covers. */
    WEFT_MAX_LENT = 65536,    /**< The largest `lend_limit`. */
    WEFT_MAX_DATAGRAM = 1400, /**< The most bytes in a send on a WEFT_DATAGRAM endpoint. */
    WEFT_ADDRESS_TEXT = 64,   /**< Enough bytes for any address as text, with its NUL. */
    WEFT_MAX_LIST = 1 << 20,  /**< The most entries in each list of a weft_list_op. */
};

/* Errors */

/**
 * The result of a call or an operation. A negative value from a call means that the call changed
 * nothing, unless its description says otherwise. In a completion, it means that the operation
 * failed.
 */
typedef enum weft_status {
    WEFT_OK = 0,                  /**< Done. After a post, no completion follows. */
    WEFT_QUEUED = 1,              /**< Accepted; a completion follows (but see WEFT_QUIET). */
    WEFT_AGAIN = -1,              /**< No room now: poll, then post again. */
    WEFT_ERR_INVALID = -2,        /**< A wrong argument, option, address or handle. */
    WEFT_ERR_LIMIT = -3,          /**< One of Weft's documented limits was exceeded. */
    WEFT_ERR_RESOURCE = -4,       /**< The host refused memory, a descriptor or a device. */
    WEFT_ERR_ADDRESS_IN_USE = -5, /**< Another worker listens on that address. */
    WEFT_ERR_BUSY = -6,           /**< The object is still in use, and stays open. */
    WEFT_ERR_TRUNCATED = -7,      /**< The message was longer than the receive buffer. */
    WEFT_ERR_CANCELED = -8,       /**< The operation was canceled before it finished. */
    WEFT_ERR_UNREACHABLE = -9,    /**< No link leads to the peer, or nothing answers there. */
    WEFT_ERR_PEER_GONE = -10,     /**< The peer closed, exited or fell silent. */
    WEFT_ERR_REJECTED = -11,      /**< Job keys or wire versions differ, or weft_reject ran. */
    WEFT_ERR_PROTOCOL = -12,      /**< The peer violated the protocol. */
    WEFT_ERR_UNDELIVERED = -13,   /**< The endpoint closed before its sends had arrived. */
    WEFT_ERR_NOT_FOUND = -14,     /**< There is nothing to peek at, or to cancel. */
    WEFT_ERR_KEY = -15,           /**< No region has that key, or a new region's key is taken. */
    WEFT_ERR_RANGE = -16,         /**< The bytes are not all within the region. */
    WEFT_ERR_RIGHTS = -17,        /**< The region does not allow that access. */
    WEFT_ERR_ALIGNMENT = -18,     /**< The target of an atomic is not aligned for its type. */
    WEFT_ERR_MISMATCH = -19,      /**< A group's members gave different lists or operations. */
    WEFT_ERR_FENCE = -20,         /**< A fenced operation did not start: an earlier one failed. */
    WEFT_ERR_SERVER = -21,        /**< The server answered a call with an error code. */
    WEFT_ERR_METHOD = -22,        /**< The peer does not serve the call's method. */
    WEFT_ERR_TIMEOUT = -23,       /**< No reply came within the call's timeout. */
} weft_status;

/** Returns a short, constant description of a status. */
WEFT_API const char *weft_status_text(weft_status status);

/**
 * Returns one line with the cause and the remedy of this thread's last `WEFT_ERR_*` result. The
 * text is valid until the thread's next call to Weft.
 */
WEFT_API const char *weft_last_error(void);

/* Runtime */

/**
 * Starts EAL from the command line, and creates a runtime. EAL can start only once in a process.
 *
 * EAL's options end at `--`. If there is no `--`, EAL gets all the arguments if the first one
 * starts with a dash, and otherwise none. On success, `*argc` and `*argv` hold the program's name
 * and the remaining arguments.
 */
WEFT_API weft_status weft_runtime_start(int *argc, char ***argv, weft_runtime **runtime);

/**
 * Creates a runtime in a process that has already started EAL. Each of `devices` is a `--vdev`
 * value, such as "weft_shm0".
 */
WEFT_API weft_status weft_runtime_attach(const char *const *devices, size_t count,
                                         weft_runtime **runtime);

/**
 * Creates a runtime whether or not EAL is running, for a library that does not control its process.
 * `options` holds the options of weft_runtime_start, separated by spaces. If EAL is running, only
 * Weft's `--vdev` options take effect. Otherwise Weft starts EAL on a temporary thread, so the
 * caller keeps its CPU affinity and its signals.
 */
WEFT_API weft_status weft_runtime_open(const char *options, weft_runtime **runtime);

/**
 * Sets the job key, overriding the environment variable `WEFT_JOB_KEY`. Two endpoints can talk only
 * if their keys are equal. If no key is set, a local peer must belong to the same user, and network
 * links use the key in the file `$XDG_CONFIG_HOME/weft/job-key`. Network encryption depends on the
 * key, so use a random one: one that a person chose can be guessed offline. Returns WEFT_ERR_BUSY
 * once a worker is open.
 */
WEFT_API weft_status weft_runtime_set_job_key(weft_runtime *runtime, const void *key,
                                              size_t length);

/**
 * Frees the runtime and its shared pool, and leaves EAL running. Returns WEFT_ERR_BUSY while a
 * worker is open.
 */
WEFT_API weft_status weft_runtime_close(weft_runtime *runtime);

/**
 * Allocates a buffer from the shared pool. Local peers can copy to and from such a buffer without
 * system calls.
 */
WEFT_API weft_status weft_buffer_alloc(weft_runtime *runtime, size_t length, void **buffer);
/** Frees a buffer of the shared pool. Returns WEFT_ERR_BUSY while a region in it is open. */
WEFT_API weft_status weft_buffer_free(weft_runtime *runtime, void *buffer);

/* Addresses and peers */

/** An endpoint's address. The bytes include a version; send them to other hosts unchanged. */
typedef struct weft_address {
    uint8_t bytes[64];
} weft_address;

/** Parses `HOST:PORT` or `[IPV6]:PORT`. A suffix `/N` selects endpoint N of that worker. */
WEFT_API weft_status weft_address_parse(const char *text, weft_address *address);
/** Writes an address as text. */
WEFT_API weft_status weft_address_format(const weft_address *address, char text[WEFT_ADDRESS_TEXT]);

/**
 * Gives you a peer handle for an address. Nothing is sent until you first use the handle. If the
 * address is already known, because you added it or it has sent a message, you get the same handle
 * again. A local peer has one handle under all of this host's IP addresses, and a network link
 * contacts it at the address that you added last.
 *
 * Several addresses of another host may give different handles for one endpoint. All of them work,
 * and messages keep one order under all of them. Completions name the first handle.
 */
WEFT_API weft_status weft_peer_add(weft_runtime *runtime, const weft_address *address,
                                   weft_peer *peer);
/**
 * Gets the address that a peer handle stands for. Passing it to weft_peer_add gives the same peer
 * back, even if that peer is behind a NAT.
 */
WEFT_API weft_status weft_peer_address(weft_runtime *runtime, weft_peer peer,
                                       weft_address *address);

/**
 * Removes a peer. Posts that name it are refused until you add it again. Operations that were
 * already accepted continue. The peer can still send to you, because a connection lasts until one
 * side closes.
 */
WEFT_API weft_status weft_peer_remove(weft_runtime *runtime, weft_peer peer);

/* Workers, completion queues and counters */

typedef struct weft_worker_options {
    size_t size;
    /**
     * The address to listen on, as `HOST:PORT`. Port 0 selects a free port. NULL also selects a
     * free port, but other hosts can reach that one only if you named a network link with `--vdev`.
     */
    const char *listen;
    uint64_t flags; /**< WEFT_BACKGROUND, WEFT_THREAD_SAFE, WEFT_NETWORK_ONLY. */
    /** Unless its length is 0, the worker uses this job key instead of the runtime's. */
    const void *job_key;
    size_t job_key_length;
} weft_worker_options;

/**
 * Opens a worker. Call it on the thread that will poll the worker, because the worker's pools are
 * allocated on the calling thread's NUMA node.
 */
WEFT_API weft_status weft_worker_open(weft_runtime *runtime, const weft_worker_options *options,
                                      weft_worker **worker);
/** Closes a worker. Returns WEFT_ERR_BUSY while any object that was opened on it is open. */
WEFT_API weft_status weft_worker_close(weft_worker *worker);

/** Gets a file descriptor to sleep on with poll or epoll. The worker owns it; do not read it. */
WEFT_API weft_status weft_worker_descriptor(weft_worker *worker, int *fd);

/**
 * Prepares the worker for a sleep on its descriptor. Call weft_worker_descriptor first.
 *
 * If this returns WEFT_OK, sleep until the descriptor is readable, and then poll. Make no other
 * call on the worker in between.
 *
 * It returns WEFT_AGAIN if the worker has work or an unread completion, or if anything has happened
 * since the last weft_worker_arm. Then poll, check the condition that you wait for, and arm again.
 *
 * Do not sleep to wait for room after a post has returned WEFT_AGAIN. Poll instead.
 */
WEFT_API weft_status weft_worker_arm(weft_worker *worker);

struct rte_mbuf;

/**
 * Passes the worker packets that the application has read from its own port (a `weft_ethdev` with
 * `attached=1`). The worker takes the packets that are addressed to it, and processes them in its
 * next poll. The caller keeps the others, which are moved in order to the start of `packets`.
 * Returns the number that the caller keeps.
 */
WEFT_API size_t weft_worker_input(weft_worker *worker, struct rte_mbuf **packets, size_t count);

/**
 * A function that reads the application's port once and passes the packets to weft_worker_input. It
 * must make no other call to Weft.
 */
typedef void weft_feeder(weft_worker *worker, void *context);

/**
 * Sets the function that weft_wait and the close calls run between their polls. Those calls wait
 * for peers, whose answers could not otherwise get through a port that the application owns. A NULL
 * `feeder` removes the function.
 */
WEFT_API void weft_worker_set_feeder(weft_worker *worker, weft_feeder *feeder, void *context);

/** Opens a completion queue, which any endpoints of `worker` can use. */
WEFT_API weft_status weft_cq_open(weft_worker *worker, weft_cq **cq);
/**
 * Closes a queue and drops its unread completions. Returns WEFT_ERR_BUSY while an endpoint is bound
 * to it.
 */
WEFT_API weft_status weft_cq_close(weft_cq *cq);

/* Flags that you set on an operation, or that Weft sets in a completion. */
#define WEFT_SEND (1U << 0)        /**< Completion: of a send. */
#define WEFT_RECV (1U << 1)        /**< Completion: of a receive. */
#define WEFT_UNTAGGED (1U << 2)    /**< Match in arrival order, and never a tagged operation. */
#define WEFT_DATA (1U << 3)        /**< `data` travels with the operation. */
#define WEFT_INJECT (1U << 4)      /**< Send, write: the buffer is free when the call returns. */
#define WEFT_QUIET (1U << 5)       /**< No completion unless the operation fails. */
#define WEFT_MORE (1U << 6)        /**< May be held until the next poll or post to this peer. */
#define WEFT_FENCE (1U << 7)       /**< Start after all earlier operations to this peer succeed. */
#define WEFT_ARRIVED (1U << 8)     /**< Send: complete when the peer's worker has the message. */
#define WEFT_DELIVERED (1U << 9)   /**< Send: complete when it is in a receive's buffer. */
#define WEFT_ATOMIC (1U << 12)     /**< Completion: of an atomic. */
#define WEFT_REMOTE (1U << 13)     /**< Completion: of a peer's write or atomic with WEFT_DATA. */
#define WEFT_MULTI (1U << 14)      /**< Completion: of one message in a multi-receive buffer. */
#define WEFT_RELEASED (1U << 15)   /**< Completion: a multi-receive buffer is yours again. */
#define WEFT_CLAIM (1U << 16)      /**< Peek: reserve the message. Completion: `message` is set. */
#define WEFT_AT_ONCE (1U << 18)    /**< If done within the call, return WEFT_OK; no completion. */
#define WEFT_MAIL (1U << 19)       /**< Completion: of weft_mailbox_post (lcores.h). */
#define WEFT_COLLECTIVE (1U << 20) /**< Completion: of an operation of collective.h. */
#define WEFT_CONNECTION (1U << 21) /**< Completion: an event of connection.h. */
#define WEFT_CALL (1U << 22)       /**< Completion: of weft_call (rpc.h). */
#define WEFT_REQUEST (1U << 23)    /**< Completion: a client's request (rpc.h). */
#define WEFT_NOT_RUN (1U << 24)    /**< Completion: a failed call never reached its server. */
#define WEFT_LIST (1U << 25)       /**< Completion: of weft_write_list or weft_read_list. */

/*
 * Completion flags that are also options of an open call. They are 64 bits wide, like the `flags`
 * of those options, so that `&= ~FLAG` is safe.
 */
/** Completion: of a read or a fetching atomic. Region: peers may read. */
#define WEFT_READ (1ULL << 10)
/** Completion: of a write or a non-fetching atomic. Region: peers may write. */
#define WEFT_WRITE (1ULL << 11)
/** Completion: the connection to `peer` has ended. Endpoint: report such events. */
#define WEFT_PEER_EVENT (1ULL << 17)

/* Flags for open calls only. The low 32 bits are reserved for operations and completions. */
#define WEFT_BACKGROUND (1ULL << 32)  /**< Worker: a thread runs it while you do not poll. */
#define WEFT_THREAD_SAFE (1ULL << 33) /**< Worker: any threads may use it at once. */
#define WEFT_DATAGRAM (1ULL << 34)    /**< Endpoint: each message is one packet, and may be lost. */
#define WEFT_OWN_NUMBER (1ULL << 35)  /**< Endpoint: take the given number. */
#define WEFT_OWN_KEY (1ULL << 36)     /**< Region: use the given key. */
#define WEFT_BY_ADDRESS (1ULL << 37)  /**< Region: peers' offsets are addresses in this process. */
#define WEFT_REGISTER (1ULL << 38)    /**< Region: register it once for your own operations too. */
/** Worker: it uses no shared memory, and reaches local peers as it does remote ones. */
#define WEFT_NETWORK_ONLY (1ULL << 40)

/** The result of an operation, or an event. */
typedef struct weft_completion {
    union {
        /** The operation's `context`. With WEFT_REMOTE or WEFT_PEER_EVENT, the endpoint's. */
        void *context;
        weft_message message; /**< With WEFT_CLAIM: the handle of the message. */
    };
    void *buffer;   /**< Receive, WEFT_REMOTE: where the bytes start. */
    size_t length;  /**< Bytes sent, or stored. */
    size_t lost;    /**< Receive, call: bytes that did not fit. */
    uint64_t tag;   /**< The message's tag, or the region's key. */
    uint64_t data;  /**< With WEFT_DATA: the immediate data. */
    weft_peer peer; /**< The destination, or the sender (who need not have been added). */
    uint32_t flags; /**< The flags marked "Completion", WEFT_UNTAGGED and WEFT_DATA. */
    weft_status status;
} weft_completion;

/**
 * Runs the queue's worker once, then moves up to `capacity` completions into `completions`, oldest
 * first. Returns their number. With a capacity of 0, the call only makes progress.
 */
WEFT_API size_t weft_poll(weft_cq *cq, weft_completion *completions, size_t capacity);

/**
 * Works like weft_poll, but if the queue is empty it spins briefly and then sleeps until there is a
 * completion. Returns 0 after `timeout_ms`; pass -1 for no timeout. A signal does not end the wait.
 */
WEFT_API size_t weft_wait(weft_cq *cq, weft_completion *completions, size_t capacity,
                          int timeout_ms);

/**
 * Returns one line that says how an operation ended, and names the peer. The text is valid until
 * the thread's next call to Weft.
 */
WEFT_API const char *weft_explain(weft_runtime *runtime, const weft_completion *completion);

typedef struct weft_counts {
    uint64_t done;
    uint64_t failed;
} weft_counts;

/** Opens a counter. Bind it in the options of an endpoint or a region of the same worker. */
WEFT_API weft_status weft_counter_open(weft_worker *worker, weft_counter **counter);
/** Closes a counter. Returns WEFT_ERR_BUSY while an endpoint or a region is bound to it. */
WEFT_API weft_status weft_counter_close(weft_counter *counter);
/** Runs the counter's worker once, and returns the counts. They include WEFT_QUIET operations. */
WEFT_API weft_counts weft_counter_poll(weft_counter *counter);

/* Endpoints */

/**
 * The counters for each kind of operation. They must belong to the endpoint's worker. Any of them
 * may be NULL, and you may use one counter for several kinds.
 */
typedef struct weft_counters {
    weft_counter *send;
    weft_counter *recv;
    weft_counter *read;         /**< Also counts fetching atomics. */
    weft_counter *write;        /**< Also counts atomics that do not fetch. */
    weft_counter *remote_read;  /**< Counts peers' reads via this endpoint. */
    weft_counter *remote_write; /**< Counts peers' writes via this endpoint. */
} weft_counters;

typedef struct weft_endpoint_options {
    size_t size;
    const char *listen;  /**< If `worker` is NULL: as in weft_worker_options. */
    weft_worker *worker; /**< If NULL, the endpoint gets a worker of its own. */
    weft_cq *send_cq;    /**< A queue of `worker`, or NULL for the endpoint's own queue. */
    weft_cq *recv_cq;    /**< Likewise. It also gets WEFT_REMOTE and WEFT_PEER_EVENT. */
    weft_counters counters;
    /**
     * A value other than 0 turns on buffered receive, and you then post no receives. Each message
     * has a completion with WEFT_CLAIM, whose `buffer` holds the message until you call weft_claim
     * or weft_discard. If a message is longer than `lend_limit`, `buffer` holds its first
     * `lend_minimum` bytes and `lost` counts the rest. These completions have no `context`, so give
     * each such endpoint its own `recv_cq`.
     */
    size_t lend_limit;
    size_t lend_minimum;
    /** WEFT_PEER_EVENT, WEFT_DATAGRAM, WEFT_OWN_NUMBER. If `worker` is NULL, also worker flags. */
    uint64_t flags;
    void *context; /**< For completions with WEFT_REMOTE, WEFT_PEER_EVENT, WEFT_CONNECTION. */
    /**
     * Turns on shared receives. Receives posted on `receiver`, another endpoint of `worker`, then
     * also take this endpoint's messages. They still complete in this endpoint's queue. You cannot
     * post receives on this endpoint, and you must close it before `receiver`.
     */
    weft_endpoint *receiver;
    /** With WEFT_OWN_NUMBER, the N in `HOST:PORT/N`. Otherwise Weft takes the lowest free N. */
    uint32_t number;
} weft_endpoint_options;

/** Opens an endpoint. With NULL options it gets its own worker, and one queue for everything. */
WEFT_API weft_status weft_endpoint_open(weft_runtime *runtime, const weft_endpoint_options *options,
                                        weft_endpoint **endpoint);

/**
 * Cancels the posted receives, waits for accepted sends to arrive, and frees the endpoint. After
 * that, neither Weft nor a peer touches the buffers of its operations.
 *
 * WEFT_ERR_UNDELIVERED means that the endpoint is closed, but some sends had not arrived.
 *
 * WEFT_ERR_BUSY means that the endpoint is still open, for one of these reasons:
 * - A stopped peer is in the middle of a copy. Keep the buffers, and call again.
 * - The endpoint has an open group, or is the `receiver` of another endpoint.
 * - The endpoint has its own worker, and another object is open on that worker.
 */
WEFT_API weft_status weft_endpoint_close(weft_endpoint *endpoint);

/**
 * Works like weft_endpoint_close, but does not report or count some of the operations that it
 * cancels. WEFT_RECV in `flags` hides the receives, and WEFT_SEND hides all other operations.
 * Receives that were posted on the endpoint's `receiver` are always reported.
 */
WEFT_API weft_status weft_endpoint_close_quietly(weft_endpoint *endpoint, uint32_t flags);

/**
 * Moves the endpoint's sends, writes, reads and atomics to the queue `cq`, so that you can close
 * their old queue and counters while the endpoint continues to receive. The call first waits for
 * such operations that have started, as closing does, and moves their unread errors to `cq`. Later
 * ones complete in `cq` and are not counted. Returns WEFT_ERR_BUSY if some have not finished, or if
 * a group is open.
 */
WEFT_API weft_status weft_endpoint_rebind_sends(weft_endpoint *endpoint, weft_cq *cq);

/**
 * Binds each counter that is not NULL to an open endpoint, in place of the one that it had. It
 * counts the operations that finish from now on. Returns WEFT_ERR_BUSY for `remote_read` or
 * `remote_write` while the endpoint is connected over RDMA, because the card's accesses cannot be
 * counted.
 */
WEFT_API weft_status weft_endpoint_bind_counters(weft_endpoint *endpoint,
                                                 const weft_counters *counters);

/**
 * Ends the endpoint's connection to one peer, without waiting and whatever that peer is doing. The
 * operations that are pending with the peer complete with WEFT_ERR_CANCELED, and that gives their
 * buffers back. Only a copy that a stopped local peer is in the middle of has to end first.
 * Messages that have arrived whole can still be received. The peer sees WEFT_ERR_PEER_GONE, and
 * either side can connect again by posting.
 */
WEFT_API weft_status weft_endpoint_drop_peer(weft_endpoint *endpoint, weft_peer peer);

/** Gets the endpoint's address, which peers pass to weft_peer_add. */
WEFT_API void weft_endpoint_address(const weft_endpoint *endpoint, weft_address *address);

/** Returns the endpoint's own queue, which stands in for a NULL `send_cq` or `recv_cq`. */
WEFT_API weft_cq *weft_endpoint_cq(weft_endpoint *endpoint);
/** Returns the worker that the endpoint runs on. */
WEFT_API weft_worker *weft_endpoint_worker(weft_endpoint *endpoint);

/**
 * How many more posts an endpoint would accept before the next poll. There may be less room for
 * posts with WEFT_INJECT.
 */
typedef struct weft_room {
    size_t sends; /**< Includes reads, writes and atomics. */
    size_t receives;
} weft_room;

/** Returns the room for posts to `peer`, or with WEFT_ANY_PEER for posts to any peers. */
WEFT_API weft_room weft_endpoint_room(weft_endpoint *endpoint, weft_peer peer);

enum { WEFT_MAX_PATHS = 16 /**< The most network paths that lead to one peer. */ };

/** One pair of addresses between an endpoint and a peer. Its texts live as long as the endpoint. */
typedef struct weft_network_path {
    const char *driver; /**< "udp", "tcp" or "ethdev". */
    /**
     * "up" if it can carry messages, "probing" if it has never answered, "suspect" if it has just
     * stopped answering, and "down" if it has been silent for a while although another answers.
     */
    const char *state;
    char local[WEFT_ADDRESS_TEXT];
    char remote[WEFT_ADDRESS_TEXT];
    uint64_t bytes_sent; /**< In packets of every kind, with Weft's headers. */
    uint64_t bytes_received;
} weft_network_path;

/** How an endpoint reaches a peer. For statistics on the traffic, see telemetry.h. */
typedef struct weft_path {
    size_t size;
    /**
     * The link's driver, such as "shm", or "self" if the peer is the endpoint itself. The text is
     * valid as long as the endpoint is open.
     */
    const char *driver;
    size_t eager_limit;     /**< The longest message that goes in one packet. */
    size_t rendezvous_from; /**< The shortest message that waits for its receive. */
    /** One line on why Weft did not use the links that it prefers. It lives as long as `driver`. */
    const char *why;
    size_t path_count; /**< 0 if shared memory or an RDMA card carries the messages. */
    weft_network_path paths[WEFT_MAX_PATHS];
} weft_path;

/** Describes the way to `peer`. Returns WEFT_ERR_UNREACHABLE if the two are not connected. */
WEFT_API weft_status weft_endpoint_path(weft_endpoint *endpoint, weft_peer peer, weft_path *path);

/* Messages */

typedef struct weft_segment {
    void *base;
    size_t length;
} weft_segment;

/**
 * Describes a send. Weft uses the buffers until the send completes, but you may reuse this
 * structure and the `segments` array as soon as the call returns. Without WEFT_ARRIVED or
 * WEFT_DELIVERED, the send completes as soon as Weft no longer needs the buffers.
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

/**
 * Describes a receive. It takes the oldest message from `peer` whose tag equals `tag` in all the
 * bits that are not set in `ignore`.
 */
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

/**
 * Posts a send. Returns WEFT_QUEUED, WEFT_AGAIN or an error. With WEFT_QUIET or WEFT_AT_ONCE it may
 * also return WEFT_OK, and then no completion follows.
 */
WEFT_API weft_status weft_send(weft_endpoint *endpoint, const weft_send_op *op);
/** Posts a receive. Returns WEFT_QUEUED, WEFT_AGAIN or an error. */
WEFT_API weft_status weft_recv(weft_endpoint *endpoint, const weft_recv_op *op);

/**
 * Posts sends in order until one is not accepted, and sets `*accepted` to the number that were.
 * Returns WEFT_OK if all were accepted, and otherwise the result of the one that was not. Sends to
 * one peer share packets and one doorbell.
 */
WEFT_API weft_status weft_send_burst(weft_endpoint *endpoint, const weft_send_op *ops, size_t count,
                                     size_t *accepted);
/** Posts receives in the way that weft_send_burst posts sends. */
WEFT_API weft_status weft_recv_burst(weft_endpoint *endpoint, const weft_recv_op *ops, size_t count,
                                     size_t *accepted);

/**
 * Posts one buffer for many messages, which Weft stores end to end. Each message has a completion
 * with WEFT_MULTI. `min_free` must be below 4 GiB. The results are those of weft_recv.
 *
 * A message is never split between segments: it goes to the first one that has room for it, and the
 * segments before that one take no more. The first two rules below apply to each segment in turn.
 *
 * The buffer stops taking messages when:
 * - fewer than `min_free` bytes are left;
 * - the next message does not fit behind the others;
 * - you cancel it, or the peer that it names fails;
 * - its queue is full of unread completions, unless it has WEFT_QUIET.
 *
 * After its last message the buffer has a completion with WEFT_RELEASED and the number of bytes
 * used, even if it has WEFT_QUIET.
 */
WEFT_API weft_status weft_recv_multi(weft_endpoint *endpoint, const weft_recv_op *op,
                                     size_t min_free);

/**
 * Describes in `*found` the waiting message that `op` would take, with its full length. Returns
 * WEFT_ERR_NOT_FOUND if there is none. The call does not poll. `op` needs no buffer, and its flags
 * may be WEFT_UNTAGGED and WEFT_CLAIM.
 *
 * If `op` names a peer, the endpoint connects to that peer, and applies peer_timeout to it while
 * you keep peeking. After the peer has failed, the first such peek that finds no message returns
 * the peer's error, and starts a new connection.
 */
WEFT_API weft_status weft_peek(weft_endpoint *endpoint, const weft_recv_op *op,
                               weft_completion *found);
/** Receives a claimed message into the buffers of `op`. The peer and tag of `op` are ignored. */
WEFT_API weft_status weft_claim(weft_endpoint *endpoint, weft_message message,
                                const weft_recv_op *op);
/** Drops a claimed message. Its sender sees the message as delivered. */
WEFT_API weft_status weft_discard(weft_endpoint *endpoint, weft_message message);

/**
 * Cancels one operation that has this context: a receive that no message has matched, a call, or a
 * send, read, write or atomic that Weft has not begun to transmit. It returns WEFT_OK, and the
 * operation completes with WEFT_ERR_CANCELED. A multi-receive buffer stays in use until its
 * WEFT_RELEASED completion.
 *
 * For a send that waits for its receive, it returns WEFT_QUEUED, and asks the peer to drop the
 * message. The send completes with WEFT_ERR_CANCELED when the peer next polls, unless a receive or
 * a claim has taken the message first. Then it finishes normally.
 *
 * Returns WEFT_ERR_NOT_FOUND if there is no such operation, or if it is too late to cancel it. The
 * operation then finishes normally.
 */
WEFT_API weft_status weft_cancel(weft_endpoint *endpoint, const void *context);

/* Remote memory */

typedef struct weft_region_options {
    size_t size;
    /** If this is in the shared pool, local peers make most accesses with loads and stores. */
    void *memory;
    size_t length;
    uint64_t key; /**< Used with WEFT_OWN_KEY. Otherwise Weft draws a random key. */
    /**
     * WEFT_READ, WEFT_WRITE, WEFT_OWN_KEY, WEFT_BY_ADDRESS, WEFT_REGISTER. With WEFT_REGISTER you
     * promise that the memory stays mapped until the region is closed. An RDMA card then registers
     * it once for all of this worker's sends, receives, reads and writes whose buffers lie in it.
     */
    uint64_t flags;
    /** If not NULL, counts peers' changes. This worker must then carry out every access itself. */
    weft_counter *writes;
} weft_region_options;

/**
 * Opens a region, and stores its key in `*key`. Peers that know the key can access the memory
 * through any endpoint of the worker. Keep polling the worker so that it can serve them.
 */
WEFT_API weft_status weft_region_open(weft_worker *worker, const weft_region_options *options,
                                      uint64_t *key);

/**
 * Closes a region. After this call succeeds no peer touches the memory, and operations that were in
 * progress on it fail. Returns WEFT_ERR_BUSY if a stopped peer is in the middle of a copy; keep the
 * memory, and call again.
 */
WEFT_API weft_status weft_region_close(weft_worker *worker, uint64_t key);

/**
 * Describes a read or a write, which completes when the bytes are in place. Without WEFT_FENCE it
 * is not ordered against other operations. With WEFT_DATA the target also gets a completion, after
 * the bytes are in place. A write may store some bytes twice, unless its length is 1, 2, 4 or 8.
 */
typedef struct weft_rma_op {
    void *buffer;
    size_t length;
    weft_peer peer;
    uint64_t key;
    uint64_t offset; /**< The position in the region. */
    uint64_t data;
    void *context;
    const weft_segment *segments; /**< Instead of `buffer` and `length`, if `segment_count` > 0. */
    uint32_t segment_count;
    /** WEFT_QUIET, WEFT_AT_ONCE, WEFT_MORE, WEFT_FENCE; to write, WEFT_DATA and WEFT_INJECT. */
    uint32_t flags;
} weft_rma_op;

/** Posts a write from the local buffer to a peer's region. The results are those of weft_send. */
WEFT_API weft_status weft_write(weft_endpoint *endpoint, const weft_rma_op *op);
/** Posts a read from a peer's region to the local buffer. The results are those of weft_send. */
WEFT_API weft_status weft_read(weft_endpoint *endpoint, const weft_rma_op *op);

/** Bytes of a peer's region. */
typedef struct weft_range {
    uint64_t offset;
    uint64_t length;
} weft_range;

/**
 * Describes a read or a write of many scattered ranges in one region. The two lists may be cut
 * differently, but must have the same number of bytes. Weft copies them, so you may reuse both
 * arrays as soon as the call returns.
 *
 * There is one completion, with WEFT_LIST. If a range is not within the region, no byte changes,
 * and the completion has WEFT_ERR_RANGE and the index of the first such range in `lost`. With
 * WEFT_DATA the target gets one completion, without a `buffer`, once every byte is in place.
 */
typedef struct weft_list_op {
    const weft_segment *local;
    size_t local_count;
    const weft_range *remote;
    size_t remote_count;
    weft_peer peer;
    uint64_t key;
    uint64_t data;
    void *context;
    uint32_t flags; /**< WEFT_QUIET, WEFT_MORE, WEFT_FENCE; to write, WEFT_DATA. */
} weft_list_op;

/**
 * Posts a write from local segments to a peer's ranges. Returns WEFT_QUEUED, WEFT_AGAIN or an
 * error.
 */
WEFT_API weft_status weft_write_list(weft_endpoint *endpoint, const weft_list_op *op);
/** Posts a read from a peer's ranges to local segments, with the results of weft_write_list. */
WEFT_API weft_status weft_read_list(weft_endpoint *endpoint, const weft_list_op *op);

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
    WEFT_FLOAT16,  /**< IEEE 754 binary16. For collectives only. */
    WEFT_BFLOAT16, /**< The upper half of a float. For collectives only. */
} weft_type;

/** The new value of each target element t, given its operand a and its compare value c. */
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
    WEFT_OP_SWAP_IF_LE,  /**< a, if c <= t; not for complex types */
    WEFT_OP_SWAP_IF_LT,  /**< a, if c < t; not for complex types */
    WEFT_OP_SWAP_IF_GE,  /**< a, if c >= t; not for complex types */
    WEFT_OP_SWAP_IF_GT,  /**< a, if c > t; not for complex types */
    WEFT_OP_MASKED_SWAP, /**< (a & c) | (t & ~c), for integers */
    WEFT_OP_AND_XOR,     /**< (t & a) ^ c, for integers */
} weft_operator;

/**
 * Describes an atomic operation. Each element changes atomically with respect to other atomics of
 * its type, from any peer and over any link. Atomics to one peer are applied in order. You may
 * reuse `operand` and `compare` as soon as the call returns.
 */
typedef struct weft_atomic_op {
    const void *operand;
    const void *compare; /**< For WEFT_OP_SWAP_IF_EQ and the operators after it. */
    /**
     * Receives the old values, for which the region needs WEFT_READ. If NULL, nothing is fetched.
     */
    void *result;
    size_t count; /**< The number of elements. */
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

/** Posts an atomic operation. The results are those of weft_send. */
WEFT_API weft_status weft_atomic(weft_endpoint *endpoint, const weft_atomic_op *op);

/** Returns the size of one element in bytes, or 0 if the type does not support the operator. */
WEFT_API size_t weft_atomic_size(weft_operator op, weft_type type);

#ifdef __cplusplus
}
#endif

#endif
