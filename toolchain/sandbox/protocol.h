/* Messages between a node and its supervisors. Both are one binary, so there is no version. */
#pragma once

enum supervisor_message {
    /* From the node */
    SUPERVISOR_SETUP = 1, /* "store", "key" (the shelf's), "scratch_mb" */
    SUPERVISOR_FACTS,     /* "facts": a sealed batch */
    SUPERVISOR_RUN,       /* a task's fields and terms, "clock_is_fixed" */
    SUPERVISOR_ANSWER,    /* the last question has been dealt with; "reason" if that failed */
    SUPERVISOR_STREAM,    /* "stream": a message of stream.h */

    /* From the supervisor */
    SUPERVISOR_STARTED,    /* "group": that of its processes. It forks none before the set-up. */
    SUPERVISOR_READY,      /* "needs_pinning"; "reason" if the sandbox could not be set up */
    SUPERVISOR_ASK,        /* "path", "follow", "want" */
    SUPERVISOR_FETCH,      /* "id", "hash", "size", "public" */
    SUPERVISOR_CPP_KEY,    /* "key", "portable", "maps_root", "seen". A "reason" in its answer drops
                             the    task, and no result follows. */
    SUPERVISOR_CHECKPOINT, /* "seen", and perhaps "stream" */
    SUPERVISOR_PROGRESS,   /* "cpu_ms" */
    SUPERVISOR_RESULT,     /* "ending", "reason", "read_clock", "seen", "outcome", "cpu_ms",
                              "peak_kb", "spent", and see cache_trace_write */
};

/* How a task ended in the sandbox. The numbers travel. */
enum run_ending {
    RUN_FAULT,    /* this lender failed it; another might not */
    RUN_FINISHED, /* it ran to its end, with any exit status */
    RUN_LOCAL,    /* it did something that must be done at home */
};
