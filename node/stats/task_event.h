/* A finished task: the one event from which every account of it is made.
 *
 * The node emits it (origin/task_tracker.c) to the build log, the history and the cache's counts.
 * The wrapper, which may have no node, writes its own to MESH_LOG and to `mesh build`'s report
 * (wrapper/task_log.c), and sends it to the node in CONTROL_ENDED, so that all of them agree. */
#pragma once

#include "base/reason.h"
#include "base/schema.h"

/* The numbers are sent and stored. */
enum where {
    WHERE_LOCAL,
    WHERE_REMOTE,
    WHERE_CACHE,
    WHERE_NOWHERE, /* it was cancelled */
    WHERE_COUNT,
};

struct task_event {
    enum where where;
    char node[LIMIT_NAME];     /* that ran it, or whose cache had it */
    char reason[LIMIT_REASON]; /* why it ran locally */
    uint64_t ms;
    int status;
    bool is_recipe;
    bool was_ahead; /* it was under way before the build asked for it */

    /* Only the node knows these. */
    enum reason_code reason_code;
    bool was_looked_up; /* in the cache */
    /* The time for which it had a local core, the lender's CPU time, or an estimate of what the
     * cache saved. */
    uint32_t work_ms;
};

SCHEMA(task_event, FIELD("where", where, .max = WHERE_NOWHERE),
       FIELD("node", node, .is_printable = true), FIELD("reason", reason, .is_printable = true),
       FIELD("ms", ms), FIELD("status", status), FIELD("recipe", is_recipe),
       FIELD("ahead", was_ahead));

static inline const char *where_name(enum where where)
{
    static const char *const names[WHERE_COUNT] = {"local", "remote", "cache", "cancelled"};
    return names[where];
}
