/* SPDX-License-Identifier: BSD-3-Clause */
/**
 * @file
 * Reports on statistics, waiting operations, settings, and what the host offers. dpdk-telemetry.py
 * reads the same reports under /weft. doc/telemetry.md explains each field.
 *
 * A report is a list of rows, and a row is a list of named fields, like DPDK's extended statistics.
 * Look fields up by name, because later releases add fields and the rows of one report may have
 * different ones.
 */
#ifndef WEFT_TELEMETRY_H
#define WEFT_TELEMETRY_H

#include <weft/weft.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The subject of a report. Each value says what the report has one row for. */
typedef enum weft_topic {
    WEFT_TOPIC_WORKERS, /**< Each worker: its state, its totals and its budgets. */
    WEFT_TOPIC_LINKS,   /**< Totals for each link, including ended connections. */
    WEFT_TOPIC_PEERS,   /**< Each connection between an endpoint and a peer. */
    WEFT_TOPIC_QUEUES,  /**< Each endpoint: how full its queues are. */
    WEFT_TOPIC_WAITS,   /**< Each group of operations or messages that waits, and for what. */
    WEFT_TOPIC_CONFIG,  /**< The engine and each device: the values of their --vdev keys. */
    WEFT_TOPIC_HOST,    /**< Each driver and feature of the host: whether it is usable, and why. */
    WEFT_TOPIC_PATHS,   /**< Each network path of each connection. */
    WEFT_TOPIC_RESERVED = 255, /**< Not a topic. It leaves the type room for later ones. */
} weft_topic;

typedef enum weft_field_kind {
    WEFT_FIELD_TEXT,  /**< Text. It may hold any bytes from outside, so escape it for output. */
    WEFT_FIELD_COUNT, /**< A number that only grows. Subtract an earlier one for a rate. */
    WEFT_FIELD_LEVEL, /**< Any other number. */
} weft_field_kind;

typedef struct weft_field {
    const char *name; /**< Made of a-z, 0-9 and _. */
    const char *text; /**< "" for a number. */
    uint64_t value;   /**< 0 for text. */
    weft_field_kind kind;
} weft_field;

typedef struct weft_row {
    /**
     * Identifies the row across reports on one topic: rows with the same id count the same thing.
     * It is 0 if the row has no counts.
     */
    uint64_t id;
    const weft_field *fields; /**< The fields that identify the row come first. */
    size_t field_count;
} weft_row;

/** A snapshot. It is valid until weft_report_free, even if you close the objects it describes. */
typedef struct weft_report {
    const weft_row *rows;
    size_t row_count;
} weft_report;

/**
 * Reports on one worker immediately, without polling it. The thread rules are the same as for any
 * other call on that worker.
 */
WEFT_API weft_status weft_worker_report(weft_worker *worker, weft_topic topic,
                                        weft_report **report);

/**
 * Reports on all workers. Call it from a thread that polls none of them. Each worker answers during
 * its own polls, including those in weft_wait, and never waits for the caller. If a worker is not
 * polled within a quarter of a second, it gets a single row whose `problem` field says so.
 */
WEFT_API weft_status weft_runtime_report(weft_runtime *runtime, weft_topic topic,
                                         weft_report **report);

/** Frees a report. `report` may be NULL. */
WEFT_API void weft_report_free(weft_report *report);

#ifdef __cplusplus
}
#endif

#endif
