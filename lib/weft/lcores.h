/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * A worker on each lcore, and mailboxes that carry work from any thread to a worker.
 */
#ifndef WEFT_LCORES_H
#define WEFT_LCORES_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_launch_options {
    size_t size;
    /** Worker 0's address, as in weft_worker_options. Worker N listens on that port plus N. */
    const char *listen;
    uint64_t flags; /**< The flags of each worker, as in weft_worker_options. */
    /**
     * The lcore of each worker, in order. If `lcore_count` is 0, Weft uses all of EAL's lcores
     * except `rendezvous_lcore` and `reassembly_lcore`.
     */
    const unsigned *lcores;
    size_t lcore_count;
} weft_launch_options;

/**
 * The function that weft_launch runs for worker number `index` of `count`. It must close the
 * objects that it opens, but not the worker.
 */
typedef void weft_lcore_function(weft_worker *worker, size_t index, size_t count, void *context);

/**
 * Opens a worker on each lcore, runs `function` there, and closes the workers when all the calls
 * have returned. The calling thread acts as the main lcore. If any worker fails to open, `function`
 * does not run at all. If `function` leaves an object open on a worker, that worker stays open and
 * the call returns WEFT_ERR_BUSY.
 */
WEFT_API weft_status weft_launch(weft_runtime *runtime, const weft_launch_options *options,
                                 weft_lcore_function *function, void *context);

/**
 * Computes the address of endpoint `number` on worker number `worker` of a launch. `first` is the
 * address of any endpoint on worker 0 of that launch.
 */
WEFT_API weft_status weft_address_sibling(const weft_address *first, size_t worker, uint32_t number,
                                          weft_address *sibling);

/**
 * A ring that feeds a completion queue. Unlike the worker's other objects, any thread may use it.
 */
typedef struct weft_mailbox weft_mailbox;

/** Opens the queue's mailbox, with room for at least `capacity` posts. It closes with the queue. */
WEFT_API weft_status weft_mailbox_open(weft_cq *cq, size_t capacity, weft_mailbox **mailbox);

/**
 * Adds a completion with WEFT_MAIL, `context` and `data` to the mailbox's queue, and wakes the
 * worker if it sleeps. Posts from one thread arrive in order. The thread that reads the completion
 * sees everything that the posting thread wrote before the post. Returns WEFT_OK, or WEFT_AGAIN
 * while the mailbox is full.
 */
WEFT_API weft_status weft_mailbox_post(weft_mailbox *mailbox, void *context, uint64_t data);

#ifdef __cplusplus
}
#endif

#endif
