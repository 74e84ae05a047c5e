/* Messages on a tether, the one stream between an origin and a node that it has explored: an
 * outpost. docs/protocol.md describes them. */
#pragma once

#include "base/limits.h"

/* Both ends must agree on this, and on the release. */
#define TETHER_VERSION 1
#define TETHER_FRAME_LIMIT (256 * KIB)
#define TETHER_BEAT_MS 1000
/* After this much silence an outpost gets no more work, and after that much either end gives up. */
#define TETHER_DOUBT_MS 10000
#define TETHER_SILENCE_MS 60000

/* The numbers travel. */
enum tether_message {
    TETHER_FIRST = 170,
    TETHER_VITALS = 170, /* from the outpost: "self", "obstacle", "not_lending" */
    TETHER_BEAT = 171,   /* from the origin */
    TETHER_OPEN = 172,   /* from the origin: "stream" */
    TETHER_DATA = 173,   /* "stream", "data" */
    TETHER_CREDIT = 174, /* "stream", "bytes" */
    TETHER_CLOSE = 175,  /* "stream" */
    TETHER_LEAVE = 176,  /* from the origin */
    TETHER_LAST = 179,
};

/* How a program on the far side speaks before there is a tether: lines that start with this. */
#define FAR_PREFIX "mesh-explore: "
#define FAR_ERROR FAR_PREFIX "error "
#define FAR_ENDED FAR_PREFIX "ended"

/* Arguments of `mesh explore` that only mesh itself gives. */
#define EXPLORE_IDENTIFY "--identify"
#define EXPLORE_OUTPOST "--outpost"
#define EXPLORE_QUOTE(text) #text
#define EXPLORE_TEXT(macro) EXPLORE_QUOTE(macro)
#define EXPLORE_RELEASE "mesh " MESH_VERSION " tether " EXPLORE_TEXT(TETHER_VERSION)
