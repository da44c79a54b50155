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
    /** As in weft_worker_options, for worker 0. Worker N listens N ports further on. */
    const char *listen;
    uint64_t flags; /**< For each worker. */
    /** In the workers' order. With a count of 0: all of EAL's, but those that run a stage. */
    const unsigned *lcores;
    size_t lcore_count;
} weft_launch_options;

/** Runs on worker number `index` of `count`. It closes what it opens, but not the worker. */
typedef void weft_lcore_function(weft_worker *worker, size_t index, size_t count, void *context);

/**
 * Opens a worker on each lcore, runs `function` there, and closes the workers when all have
 * returned. The calling thread stands for the main lcore. If a worker does not open, `function`
 * runs nowhere. WEFT_ERR_BUSY after it has run: a worker is left open, since something on it is.
 */
WEFT_API weft_status weft_launch(weft_runtime *runtime, const weft_launch_options *options,
                                 weft_lcore_function *function, void *context);

/** From any address on a launch's worker 0, that of endpoint `number` of any of its workers. */
WEFT_API weft_status weft_address_sibling(const weft_address *first, size_t worker, uint32_t number,
                                          weft_address *sibling);

/** A ring into a completion queue. It is the one thing on a worker that any thread may use. */
typedef struct weft_mailbox weft_mailbox;

/** Gives the queue its mailbox, for `capacity` posts at least. It closes with the queue. */
WEFT_API weft_status weft_mailbox_open(weft_cq *cq, size_t capacity, weft_mailbox **mailbox);

/**
 * Makes a completion with WEFT_MAIL, `context` and `data`, and wakes the worker if it sleeps. One
 * thread's posts keep their order, and their reader sees what it wrote before them. Returns
 * WEFT_OK, or WEFT_AGAIN while the mailbox is full.
 */
WEFT_API weft_status weft_mailbox_post(weft_mailbox *mailbox, void *context, uint64_t data);

#ifdef __cplusplus
}
#endif

#endif
