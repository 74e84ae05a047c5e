/* Messages of the remote cache. docs/protocol.md describes them. */
#pragma once

#include "base/limits.h"
#include "base/schema.h"
#include "crypto/hash.h"

#define CACHE_INDEX_NODES 3
#define CACHE_REPLICAS 6 /* that an index node remembers for one key, or one result */
/* A peer that owes an answer, and is silent for this long, is passed over. */
#define CACHE_SILENCE_MS 2000
#define CACHE_FLIGHT_MS 120000
/* Those who hold or await a claim ping its index node, which drops them if they fall silent. */
#define CACHE_BEAT_MS 500
#define CACHE_FLIGHT_SILENCE_MS 3000
/* For a result that is on its way from whoever ran it. */
#define CACHE_GRACE_MS 2000
#define CACHE_IDLE_MS 20000

/* The numbers are sent. */
enum cache_message {
    /* From whoever opened the connection. Each but CACHE_END gets one reply. */
    CACHE_PING = 150,
    CACHE_LOOK = 151,
    CACHE_FETCH = 152,
    CACHE_END = 153,
    CACHE_ANNOUNCE = 154,
    CACHE_OFFER = 155,

    /* Either way, CHUNK carries a record, which is pushed or answers a fetch. */

    CACHE_ACK = 160,
    CACHE_MANIFESTS = 161,
    CACHE_ABSENT = 162,
    CACHE_WANT = 163,
    CACHE_WAKE = 164, /* not a reply, but news of a claim */

    CACHE_LAST_MESSAGE = 169,
};

/* `lookup` is the asker's number for it, and `replicas` a run of node ids. */
MESSAGE(cache_look, CACHE_LOOK, (uint64_t, lookup), (struct hash, key), (bool, claim));
MESSAGE(cache_fetch, CACHE_FETCH, (uint64_t, lookup), (struct hash, key), (struct hash, id));
MESSAGE(cache_end, CACHE_END, (uint64_t, lookup), (struct hash, key), (bool, published));
/* A new result is announced in full. Other announcements, and offers, have only cache_tags. */
MESSAGE(cache_announce, CACHE_ANNOUNCE, (struct hash, key), (struct hash, id));
RECORD(cache_tags, (struct span, tags));

RECORD(cache_reply, (uint64_t, lookup)); /* what the next three share */
MESSAGE(cache_manifests, CACHE_MANIFESTS, (uint64_t, lookup), (bool, busy), (struct span, replicas),
        (const wire_value *, manifests));
MESSAGE(cache_absent, CACHE_ABSENT, (uint64_t, lookup), (struct span, replicas));
MESSAGE(cache_wake, CACHE_WAKE, (uint64_t, lookup), (bool, runs_next));
MESSAGE(cache_want, CACHE_WANT, (const wire_value *, places)); /* indexes into the offer */
