/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Collective operations. They advance whenever their endpoint's worker is polled, and their
 * messages never match a receive.
 */
#ifndef WEFT_COLLECTIVE_H
#define WEFT_COLLECTIVE_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

/** One member's part in a group. It belongs to its endpoint's worker. */
typedef struct weft_group weft_group;

enum {
    WEFT_GROUP_ID_BITS = 44,     /**< In the `id` of a group. */
    WEFT_MAX_COLLECTIVES = 4096, /**< Posted on one group, from its oldest unfinished one on. */
};

typedef struct weft_group_options {
    size_t size;
    /** By rank, and the same endpoints on every member. One of them is this endpoint. */
    const weft_peer *members;
    size_t member_count;
    uint64_t id; /**< The same on every member. An endpoint can use each id once. */
} weft_group_options;

/** Waits for no one. The members compare their lists at the start of their first operation. */
WEFT_API weft_status weft_group_open(weft_endpoint *endpoint, const weft_group_options *options,
                                     weft_group **group);

/**
 * Does not wait. Unfinished operations complete with WEFT_ERR_CANCELED once their buffers are free.
 * On the other members, those and all later ones fail.
 */
WEFT_API weft_status weft_group_close(weft_group *group);

WEFT_API size_t weft_group_rank(const weft_group *group);

/** A block is `count` elements. "All" is a block for each member, by rank. */
typedef enum weft_collective_kind {
    /*                     `input`              `result` */
    WEFT_BARRIER,        /**< -                    -                   */
    WEFT_BROADCAST,      /**< a block, on the root a block             */
    WEFT_REDUCE,         /**< a block              a block, on the root */
    WEFT_ALLREDUCE,      /**< a block              a block             */
    WEFT_GATHER,         /**< a block              all, on the root    */
    WEFT_ALLGATHER,      /**< a block              all                 */
    WEFT_SCATTER,        /**< all, on the root     a block             */
    WEFT_ALLTOALL,       /**< all                  all                 */
    WEFT_REDUCE_SCATTER, /**< all                  a block             */
} weft_collective_kind;

/**
 * The buffers stay in use until it completes. They do not overlap, except in place: where one is a
 * block, it may be the other, or this member's block of it. WEFT_REDUCE_SCATTER has no such form.
 */
typedef struct weft_collective_op {
    const void *input;
    void *result;
    size_t count;
    size_t root; /**< A rank. */
    void *context;
    /** A queue of the endpoint's worker. NULL: it is reported and counted as a send. */
    weft_cq *cq;
    uint16_t kind;  /**< A weft_collective_kind. */
    uint16_t type;  /**< A weft_type. */
    uint16_t op;    /**< To reduce: WEFT_OP_MIN to WEFT_OP_XOR, except WEFT_OP_DIFFERENCE. */
    uint32_t flags; /**< WEFT_QUIET. */
} weft_collective_op;

/**
 * Every member posts the same operations in the same order, and none succeeds before all have
 * posted it. It completes with WEFT_COLLECTIVE and the length of its result.
 *
 * If members differ in `kind`, `count`, `type`, `op` or `root`, it fails on all of them with
 * WEFT_ERR_MISMATCH, and the group goes on. A refused post takes its turn too, so that no one waits
 * for it. If a member is lost, which `peer` names, it and all later operations fail. If the
 * members' lists differ, every operation on the group fails with WEFT_ERR_MISMATCH.
 *
 * Returns WEFT_QUEUED, WEFT_AGAIN or a refusal.
 */
WEFT_API weft_status weft_collective(weft_group *group, const weft_collective_op *op);

#ifdef __cplusplus
}
#endif

#endif
