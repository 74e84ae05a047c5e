/* One thing that a node did, and its form on disk. It names no file, user or peer. */
#pragma once

#include "base/buf.h"

#define HISTORY_RECORD_SIZE 16

/* The numbers are stored. The first three are those of `enum where`. */
enum history_kind {
    HISTORY_LOCAL,  /* `amount`: the milliseconds for which it had a core */
    HISTORY_REMOTE, /* the lender's CPU time */
    HISTORY_CACHE,  /* an estimate of the CPU time that it would have taken */
    HISTORY_LENT,   /* the CPU time of a task that ran here for another node */
    HISTORY_UP,     /* the node's cores, over a stretch for which it was running */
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
