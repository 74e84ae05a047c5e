/* Messages between an origin and a lender, on a connection that the origin opened.
 * docs/protocol.md describes them. */
#pragma once

#include "base/limits.h"

#define PEER_BEAT_MS 1000
/* An origin takes its tasks back from a lender that is silent for this long. */
#define PEER_LEASE_MS 4000
/* A lender is more patient, since an origin is the busiest PC in the room. */
#define PEER_ORIGIN_SILENCE_MS 40000
/* Tasks and answers queue behind this much of a file, and one chunk. */
#define PEER_FILE_BACKLOG (64 * KIB)
/* Lenders pass on public files that are bigger than this. */
#define PEER_RELAY_ABOVE (256 * KIB)
/* A relay is given up after this long without a byte, or without a chunk. */
#define PEER_RELAY_SILENCE_MS 3000
#define PEER_RELAY_PATIENCE_MS 15000

/* The numbers travel. */
enum peer_message {
    PEER_BEAT = 100,

    /* From the origin */
    PEER_WAKE = 110, /* "speculative" */
    /* "lease", "user", "expected_mb", "clock_is_fixed", "speculative" and a task's fields */
    PEER_TASK = 111,
    PEER_NONE = 112,    /* "ahead" */
    PEER_FACTS = 113,   /* "facts" */
    PEER_ANSWER = 114,  /* "lease" */
    PEER_CHUNK = 115,   /* "id", "data", "last" */
    PEER_CANCEL = 116,  /* "lease" */
    PEER_BUNDLE = 117,  /* "ids", "sizes", "data" */
    PEER_REFER = 118,   /* "id", "node" */
    PEER_AWAITED = 119, /* "lease": that task is no longer speculative */
    PEER_STREAM = 120,  /* "lease", "stream" */

    /* From the lender */
    PEER_STEAL = 130,   /* "ahead", "cpu", "room_mb", "present" */
    PEER_STARTED = 131, /* "lease" */
    PEER_ASK = 132,     /* "lease", "path", "follow", "want" */
    PEER_FETCH = 133,   /* "ids", "bundles", "relays", "direct", "from" */
    PEER_PART = 134,    /* "lease", "outcome": the start of one that is too big for a message */
    PEER_RESULT = 135,  /* "lease", "ending", "reason", "read_clock", "seen", "outcome", "cpu_ms",
                          "peak_kb", "signature", "blind_writes" */
    PEER_RETURN = 136,  /* "lease", "cause" */

    PEER_CHECKPOINT = 139, /* "lease", "seen", "stream" */
    PEER_PROGRESS = 137,   /* "lease", "cpu_ms" */
    PEER_CPP_KEY = 138,    /* "lease", "key", "portable", "maps_root", "seen" */

    /* From a guest, as the first message of a connection that member_feed_serve then takes over */
    PEER_MEMBERS = 140,
    /* From one lender to another, as the first message. Chunks with "gap_ms" answer it. */
    PEER_RELAY = 141, /* "origin", "hash" */

    /* `mesh rekey`, on a connection that its leader opens with the first of these */
    PEER_REKEY_ASK = 180,
    PEER_REKEY_PLEDGE = 181,
    PEER_REKEY_REFUSAL = 182, /* "reason" */
    PEER_REKEY_KEY = 183,     /* "box", "without", "signature" */
    PEER_REKEY_DONE = 184,
};

/* The numbers travel. */
enum return_cause {
    RETURN_FOR_OWNER,
    RETURN_FOR_CAPACITY, /* it was not started: there is no core or memory for it after all */
    RETURN_FOR_MEMORY,   /* it was stopped, and may need more than was expected */
};
