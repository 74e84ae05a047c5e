/* Messages between nodes, but for the remote cache's and the statistics'. Most are between an
 * origin and a lender, on a connection that the origin opened. docs/protocol.md describes them. */
#pragma once

#include "base/limits.h"
#include "base/schema.h"
#include "crypto/hash.h"
#include "crypto/identity.h"

#define PEER_BEAT_MS 1000
/* An origin takes its tasks back from a lender that is silent for this long. */
#define PEER_LEASE_MS 4000
/* A lender is more patient, since an origin is the busiest PC in the mesh. */
#define PEER_ORIGIN_SILENCE_MS 40000
/* Lenders pass on public files that are bigger than this. */
#define PEER_RELAY_ABOVE (256 * KIB)
/* A relay is given up after this long without a byte, or without a chunk. */
#define PEER_RELAY_SILENCE_MS 3000
#define PEER_RELAY_PATIENCE_MS 15000

/* The numbers are sent. Files and large results go as chunks: see node/io/chunk.h. */
enum peer_message {
    PEER_BEAT = 100,

    /* From the origin */
    PEER_WAKE = 110,
    PEER_TASK = 111,
    PEER_NONE = 112,
    PEER_FACTS = 113,
    PEER_ANSWER = 114,
    PEER_CANCEL = 116,
    PEER_BUNDLE = 117,
    PEER_REFER = 118,
    PEER_AWAITED = 119, /* that task is no longer speculative */
    PEER_STREAM = 120,

    /* From the lender */
    PEER_STEAL = 130,
    PEER_STARTED = 131,
    PEER_ASK = 132,
    PEER_FETCH = 133,
    PEER_RESULT = 135,
    PEER_RETURN = 136,
    PEER_PROGRESS = 137,
    PEER_CPP_KEY = 138,
    PEER_CHECKPOINT = 139,

    /* These open connections of their own. */
    PEER_MEMBERS = 140,   /* a guest asks for the member feed, which has this type too */
    PEER_RELAY = 141,     /* a lender asks another for a file; chunks answer it */
    PEER_REKEY_ASK = 180, /* the leader of a rekey; the next four follow */
    PEER_REKEY_PLEDGE = 181,
    PEER_REKEY_REFUSAL = 182,
    PEER_REKEY_KEY = 183,
    PEER_REKEY_DONE = 184,
};

/* The numbers are sent. */
enum return_cause {
    RETURN_FOR_OWNER,
    RETURN_FOR_CAPACITY, /* it was not started: there is no core or memory for it after all */
    RETURN_FOR_MEMORY,   /* it was stopped, and may need more than was expected */
};

/* What every message about one task has. */
RECORD(peer_lease, (uint64_t, lease));

MESSAGE(peer_wake, PEER_WAKE, (uint8_t, speculative));
/* With the fields of a task and its cache parameters. */
MESSAGE(peer_task, PEER_TASK, (uint64_t, lease), (struct span, user), (uint32_t, expected_mb),
        (bool, clock_is_fixed), (bool, speculative), (bool, spot_check), (struct span, cross_spec));
MESSAGE(peer_none, PEER_NONE, (uint8_t, ahead));
MESSAGE(peer_facts, PEER_FACTS, (struct span, facts));
MESSAGE(peer_answer, PEER_ANSWER, (uint64_t, lease));
MESSAGE(peer_cancel, PEER_CANCEL, (uint64_t, lease));
MESSAGE(peer_bundle, PEER_BUNDLE, (const wire_value *, ids), (const wire_value *, blocks));
MESSAGE(peer_refer, PEER_REFER, (uint64_t, id), (struct node_id, node));
MESSAGE(peer_awaited, PEER_AWAITED, (uint64_t, lease));
MESSAGE(peer_stream, PEER_STREAM, (uint64_t, lease), (struct span, stream));

MESSAGE(peer_steal, PEER_STEAL, (uint8_t, ahead), (uint64_t, cpu), (uint32_t, spare_mb),
        (bool, present));
MESSAGE(peer_started, PEER_STARTED, (uint64_t, lease));
MESSAGE(peer_ask, PEER_ASK, (uint64_t, lease), (struct span, path), (bool, follow),
        (uint32_t, want));
/* With `direct`, the origin itself is to send the file, `from` that offset. */
MESSAGE(peer_fetch, PEER_FETCH, (const wire_value *, ids), (bool, direct), (uint64_t, from));
/* `result` is missing if it came in chunks just before. A task that never ran has only the first
 * three. */
MESSAGE(peer_result, PEER_RESULT, (uint64_t, lease), (uint32_t, ending), (struct span, reason),
        (bool, read_clock), (bool, blind_writes), (struct span, observations),
        (struct span, result), (uint32_t, cpu_ms), (uint32_t, peak_kb),
        (struct signature, signature, .is_optional = true), (uint64_t, wall_us),
        (uint64_t, fetch_us), (bool, published), (const wire_value *, cache_refs),
        (struct span, uncached));
/* What a result also has if its task had a cross spec. */
RECORD(peer_cross_result, (bool, refused), (struct span, proof), (struct span, trace));
MESSAGE(peer_return, PEER_RETURN, (uint64_t, lease), (enum return_cause, cause));
MESSAGE(peer_progress, PEER_PROGRESS, (uint64_t, lease), (uint32_t, cpu_ms));
MESSAGE(peer_cpp_key, PEER_CPP_KEY, (uint64_t, lease), (struct hash, key), (bool, portable),
        (bool, maps_root), (struct span, observations));
MESSAGE(peer_checkpoint, PEER_CHECKPOINT, (uint64_t, lease), (struct span, observations),
        (struct span, stream));

MESSAGE(peer_relay, PEER_RELAY, (struct node_id, origin), (struct hash, hash));
MESSAGE(peer_rekey_refusal, PEER_REKEY_REFUSAL, (struct span, reason));
/* `without` is a run of node ids. */
MESSAGE(peer_rekey_key, PEER_REKEY_KEY, (struct span, box), (struct span, without),
        (struct signature, signature));
