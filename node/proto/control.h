/* Messages on the node's Unix socket. A connection carries one request, which has the sender's
 * CONTROL_VERSION under "v". */
#pragma once

#include "base/limits.h"

#define CONTROL_VERSION 2
#define CONTROL_REPLY_LIMIT (LIMIT_RESULT + LIMIT_FRAME)
#define CONTROL_TRACE_LIMIT (2 * LIMIT_CACHED)
/* A node that holds a task says CONTROL_WAIT this often, or as its last "next_ms" promised; a
 * silent one is given up. */
#define CONTROL_WAIT_INTERVAL_MS 5000
#define CONTROL_LONGEST_WAIT_MS 60000

/* The numbers travel. */
enum control_message {
    CONTROL_ERROR = 1, /* "reason" */
    CONTROL_OK = 2,

    /* The wrapper sends a task; "home", if there, is its own reason to run it plainly, and
     * "limited" tells that this is a resource limit. Closing the connection before the answer
     * cancels the task. A general one may have "cache", "recipe", or "peer": the id of the only
     * node that may run it. */
    CONTROL_RUN = 10,
    CONTROL_WAIT = 11,
    /* "reason", "node": run it plainly now. Its core is taken until the process ends. With "watch",
     * send CONTROL_TRACED after it; with "preprocess", first run those words instead, send
     * CONTROL_PREPROCESSED and wait for another answer. With "dismissed", it has been given no
     * core. */
    CONTROL_RUN_LOCAL = 12,
    /* "node", "cached", "ahead", "run", "reason" if this PC made it, and under "outcome" a message
     * for result_read, as payload.h has it. */
    CONTROL_DONE = 13,
    /* Under "part", the start of a map, or in the other two its end. It has a trace's fields. */
    CONTROL_PART = 14,
    CONTROL_PREPROCESSED = 15, /* and "out", "errors" */
    CONTROL_TRACED = 16,       /* and "outcome" */

    /* Either way, for a general task: a message of toolchain/action/stream.h under "stream", and
     * the "run" that it belongs to, or 0 for any. With "stops" the task is not to be started again.
     */
    CONTROL_STREAM = 17,

    /* From the predictor of a `mesh build`, with its "mark". The connection lasts as long as the
     * build, and carries the next four. */
    CONTROL_LOOK_AHEAD = 70,
    /* From the node, with an invocation's fields, "pid" and "cores": the build asks for a compile;
     * and that one has to run, though it was not predicted. */
    CONTROL_COMPILING = 71,
    CONTROL_UNPREDICTED = 72,
    /* Invocations under "compiles", in the build's order. Any that the build has asked for at or
     * after "since_ms", by CLOCK_BOOTTIME, is left out. The "last" of a run is answered. */
    CONTROL_PREDICTIONS = 73,
    CONTROL_ACCEPTED = 74, /* the "count" of that run's that were new */

    /* These are answered with CONTROL_OK or CONTROL_ERROR. */
    CONTROL_STATUS = 20, /* the answer is a report; see report.h */
    CONTROL_DOWN = 21,   /* in any version; the connection ends when the node does */
    CONTROL_INVITE = 22, /* for a guest: "guest", "name", "seconds"; the answer has "code" */
    CONTROL_DOOR = 23,   /* "open" */
    CONTROL_PAUSE = 24,  /* "seconds", or 0 for until resumed */
    CONTROL_RESUME = 25,
    CONTROL_POLICY = 26,   /* "policy": its name */
    CONTROL_ACTIVITY = 27, /* "present": see idle_report */
    CONTROL_TICKET = 28,   /* on the service's socket only */
    CONTROL_TRUST = 29,    /* the known hosts have changed */
    /* "recount", if entries were removed. The answer has "directory", "cap", "here", "peers" and
     * "misses". */
    CONTROL_CACHE = 30,

    /* From an escort: "engine", "host". The answer has "key" and "interface", and the connection
     * then carries a tether; it has neither if the host is explored already. */
    CONTROL_EXPLORE = 40,
    CONTROL_EXPLORE_NOTE = 41, /* on that connection, unanswered: "job", "detail", "failed" */
    CONTROL_EXPLORED = 42,     /* the answer has "explored" */
    CONTROL_RELEASE = 43,      /* "targets", or none for all; answered likewise */

    /* "without": names. The answer has "done", "unconfirmed", "absent" and "excluded". */
    CONTROL_REKEY = 50,
    /* After a CONTROL_RUN_LOCAL with a peer's outcome under "compare", and "outputs": whether the
     * run at home "differs" from it, and if so whether a second one "repeats" the first. */
    CONTROL_COMPARED = 51,

    /* From a wrapper that outlives its command, unanswered: "where" and "ms", as it logs them. */
    CONTROL_ENDED = 60,
    /* "seconds" for the first; "wait_ms" for either. The answer has "nodes"; see replies.h. */
    CONTROL_STATS = 61,
    CONTROL_TOP = 62,
    CONTROL_HISTORY = 63, /* from a guest's node to the service: "entries" */
};
