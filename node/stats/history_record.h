/* One thing that a node did, and its form on disk. It names no file, user or peer. */
#pragma once

#include "node/stats/task_event.h"

#define HISTORY_RECORD_SIZE 16

/* The numbers are stored. For this node's own tasks, `amount` is the task_event's `work_ms`. */
enum history_kind {
    HISTORY_LOCAL = WHERE_LOCAL,
    HISTORY_REMOTE = WHERE_REMOTE,
    HISTORY_CACHE = WHERE_CACHE,
    HISTORY_LENT, /* `amount` is the CPU time of a task that ran here for another node */
    HISTORY_UP,   /* it is the node's cores, over a time for which the node was running */
    HISTORY_KINDS,
};

struct history_record {
    enum history_kind kind;
    bool was_looked_up; /* in the cache */
    uint32_t ended;     /* Unix time, by this PC's clock */
    uint32_t ms, amount;
};

void history_record_append(struct buf *out, const struct history_record *record);
/* False if the bytes are damaged. */
bool history_record_read(struct history_record *record, const uint8_t bytes[HISTORY_RECORD_SIZE]);
