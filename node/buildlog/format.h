/* The record of the last build, as it is stored: frames that each hold one message. Times are
 * microseconds since the build began, by the origin's clock. docs/explaining.md has the fields. */
#pragma once

/* Version 1 lacks "reason_code" and "asked", and is read all the same. */
#define LOGBOOK_VERSION 2
#define LOGBOOK_DIR "logbook"
#define LOGBOOK_FILE "last-build"
/* Commands outside `mesh build` are one build until none has run for this long. */
#define LOGBOOK_GAP_SECONDS 15

/* The numbers of all these are stored. */
enum logbook_message {
    LOGBOOK_BUILD = 1,
    LOGBOOK_SAMPLE,
    LOGBOOK_TASK,
    LOGBOOK_FULL,
};

enum site {
    SITE_NOWHERE, /* it was cancelled */
    SITE_HOME,
    SITE_PEER,
    SITE_CACHE,
    SITE_COUNT,
};

/* How one run of a task ended. */
enum fate {
    FATE_USED,
    FATE_OUTRUN,
    FATE_HANDED_BACK,
    FATE_PEER_LOST,
    FATE_REFUSED,
    FATE_CANCELLED,
    FATE_COUNT,
};

/* Why the cache did not have a task's result. */
enum miss {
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
