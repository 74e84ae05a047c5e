/* The log of the last build, as it is stored: frames that each hold one message. Times are
 * microseconds since the build began, by the origin's clock. docs/protocol.md has the format. */
#pragma once

#include "node/stats/task_event.h"

/* Version 1 lacks "reason_code" and "asked", and is read all the same. */
#define BUILDLOG_VERSION 2
#define BUILDLOG_DIR "logbook"
#define BUILDLOG_FILE "last-build"
/* Commands outside `mesh build` are one build until none has run for this long. */
#define BUILDLOG_GAP_SECONDS 15

/* The numbers of all these are stored. */
enum buildlog_message {
    BUILDLOG_BUILD = 1,
    BUILDLOG_SAMPLE,
    BUILDLOG_TASK,
    BUILDLOG_FULL,
};

/* How one attempt to run a task ended. */
enum attempt_result {
    ATTEMPT_USED,
    ATTEMPT_LOST_RACE,
    ATTEMPT_HANDED_BACK,
    ATTEMPT_PEER_LOST,
    ATTEMPT_REFUSED,
    ATTEMPT_CANCELLED,
    ATTEMPT_COUNT,
};

/* Why the cache did not have a task's result. */
enum miss_reason {
    MISS_NONE,
    MISS_OFF,
    MISS_NEVER,
    MISS_FIRST,
    MISS_FIRST_HERE, /* and its command ties it to its directory */
    MISS_SOURCE,
    MISS_COMMAND,
    MISS_VARIABLE,
    MISS_CHANGED,
    MISS_APPEARED,
    MISS_VANISHED,
    MISS_DIR,
    MISS_PASSED_OVER,
    MISS_GONE,
    MISS_COUNT,
};

MESSAGE(buildlog_header, BUILDLOG_BUILD, (uint64_t, v), (uint64_t, date), (struct span, node),
        (uint32_t, cpus), (struct span, folder));
/* The last three only grow: the node's CPU time, and the PC's busy and total ticks. */
MESSAGE(buildlog_sample, BUILDLOG_SAMPLE, (uint64_t, at), (uint32_t, cores), (uint64_t, node_us),
        (uint64_t, pc_busy), (uint64_t, pc_total));
/* `site` is one more than its `enum where`, modulo WHERE_COUNT. `travels` tells that it could have
 * run remotely. `asked` is when the build asked for it, if it was started ahead. */
MESSAGE(buildlog_record, BUILDLOG_TASK, (struct span, path), (uint64_t, start), (uint64_t, end),
        (uint64_t, asked, .is_optional = true), (uint64_t, site), (uint64_t, miss), (bool, travels),
        (struct span, node), (uint64_t, reason_code), (struct span, reason), (struct span, detail),
        (struct span, uncached), (const wire_value *, runs));
/* One of its `runs`; a local one has no `node`. The last three are the lender's figures. */
RECORD(buildlog_attempt,
       (__typeof__(char[LIMIT_NAME]), node, .is_optional = true, .is_printable = true),
       (uint64_t, start), (uint64_t, end), (enum attempt_result, fate, .max = ATTEMPT_CANCELLED),
       (uint64_t, fetch), (uint64_t, wall), (uint32_t, cpu_ms));
