/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Reports: counters, what is waiting and for what, the settings, and what the host offers. They are
 * what dpdk-telemetry.py reads under /weft. doc/telemetry.md explains each field.
 *
 * A report is a list of rows, and a row a list of named fields, as DPDK's extended statistics are.
 * Later releases add fields, and rows of one report may differ: find fields by name.
 */
#ifndef WEFT_TELEMETRY_H
#define WEFT_TELEMETRY_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What a report has a row for. */
typedef enum weft_topic {
    WEFT_TOPIC_WORKERS, /**< Each worker: its state, its totals and its budgets. */
    WEFT_TOPIC_LINKS,   /**< Each link of each worker, with its connections that have ended. */
    WEFT_TOPIC_PEERS,   /**< Each connection between an endpoint and a peer. */
    WEFT_TOPIC_QUEUES,  /**< Each endpoint: how full its queues are. */
    WEFT_TOPIC_WAITS,   /**< Each group of operations or messages that waits, and for what. */
    WEFT_TOPIC_CONFIG,  /**< The engine and each device: the values of their --vdev keys. */
    WEFT_TOPIC_HOST,    /**< Each driver and feature of the host: whether it is usable, and why. */
} weft_topic;

typedef enum weft_field_kind {
    WEFT_FIELD_TEXT,  /**< It may hold any bytes from outside: escape it as your format needs. */
    WEFT_FIELD_COUNT, /**< A number that only grows. Subtract an earlier one for a rate. */
    WEFT_FIELD_LEVEL, /**< Any other number. */
} weft_field_kind;

typedef struct weft_field {
    const char *name; /**< Of a-z, 0-9 and _. */
    const char *text; /**< "" for a number. */
    uint64_t value;   /**< 0 for text. */
    weft_field_kind kind;
} weft_field;

typedef struct weft_row {
    /** Equal in two reports on a topic if their counts are of the same thing. 0 if it has none. */
    uint64_t id;
    const weft_field *fields; /**< Those that say what the row is about come first. */
    size_t field_count;
} weft_row;

/** A copy, which lasts until weft_report_free whatever is closed meanwhile. */
typedef struct weft_report {
    const weft_row *rows;
    size_t row_count;
} weft_report;

/** On one worker, at once and without polling it. It is a call on that worker like any other. */
WEFT_API weft_status weft_worker_report(weft_worker *worker, weft_topic topic,
                                        weft_report **report);

/**
 * On all workers, for a thread that polls none of them. Each answers from its own polls, also in
 * weft_wait, and never waits for the caller. One that is not polled within a quarter of a second
 * has a single row, whose `problem` says so.
 */
WEFT_API weft_status weft_runtime_report(weft_runtime *runtime, weft_topic topic,
                                         weft_report **report);

/** NULL is allowed. */
WEFT_API void weft_report_free(weft_report *report);

#ifdef __cplusplus
}
#endif

#endif
