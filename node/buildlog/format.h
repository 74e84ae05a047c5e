/* The record of the last build, as it is stored: frames that each hold one message. Times are
 * microseconds since the build began, by the origin's clock. docs/protocol.md has the format. */
#pragma once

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

enum site {
    SITE_NOWHERE, /* it was cancelled */
    SITE_LOCAL,
    SITE_PEER,
    SITE_CACHE,
    SITE_COUNT,
};

/* How one run of a task ended. */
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
