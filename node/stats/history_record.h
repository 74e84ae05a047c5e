/* One thing that a node did, and its form on disk. It names no file, user or peer. */
#pragma once

#include "base/buf.h"

#define ENTRY_SIZE 16

/* The numbers are stored. The first three are those of `enum where`. */
enum entry_kind {
    ENTRY_LOCAL,  /* `amount`: the milliseconds for which it had a core */
    ENTRY_REMOTE, /* the lender's CPU time */
    ENTRY_CACHE,  /* an estimate of the CPU time that it would have taken */
    ENTRY_LENT,   /* the CPU time of a task that ran here for another node */
    ENTRY_UP,     /* the node's cores, over a stretch for which it was running */
    ENTRY_KINDS,
};

struct entry {
    enum entry_kind kind;
    bool was_looked_up; /* in the cache */
    uint32_t ended;     /* Unix time, by this PC's clock */
    uint32_t ms, amount;
};

void entry_append(struct buf *out, const struct entry *entry);
/* False if the bytes are damaged. */
bool entry_read(struct entry *entry, const uint8_t bytes[ENTRY_SIZE]);
