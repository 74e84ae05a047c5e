/* Messages between exchanges. docs/protocol.md describes them. */
#pragma once

#include "base/limits.h"

#define CACHE_INDEX_NODES 3
#define CACHE_REPLICAS 6 /* that a keeper remembers for one key, or one result */
/* A peer that owes an answer, and is silent for this long, is passed over. */
#define CACHE_SILENCE_MS 2000
#define CACHE_FLIGHT_MS 120000
/* Those who hold or await a claim ping its keeper, which drops them if they fall silent. */
#define CACHE_BEAT_MS 500
#define CACHE_FLIGHT_SILENCE_MS 3000
/* For a result that is on its way from whoever ran it. */
#define CACHE_GRACE_MS 2000
#define CACHE_IDLE_MS 20000

/* The numbers travel. */
enum cache_message {
    /* From whoever opened the connection. Each but CACHE_END gets one reply. */
    CACHE_PING = 150,
    CACHE_LOOK = 151,     /* "n", "key", "claim" */
    CACHE_FETCH = 152,    /* "n", "key", "id" */
    CACHE_END = 153,      /* "n", "key", "published" */
    CACHE_ANNOUNCE = 154, /* "tags", or "key" and "id" */
    CACHE_OFFER = 155,    /* "tags" */

    /* Either way, CHUNK carries a record, which is pushed or answers a fetch. */

    CACHE_ACK = 160,
    CACHE_MANIFESTS = 161, /* "n", "manifests", "holders", "busy" */
    CACHE_ABSENT = 162,    /* "n", "holders" */
    CACHE_WANT = 163,      /* "places" */
    CACHE_WAKE = 164,      /* "n", "heir"; no reply, but news of a claim */

    CACHE_LAST_MESSAGE = 169,
};
