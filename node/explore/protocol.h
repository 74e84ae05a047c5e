/* Messages on a tether, the one stream between an origin and a node that it has explored: an
 * outpost. docs/protocol.md describes them. */
#pragma once

#include "base/limits.h"

/* Both ends must agree on this, and on the release. */
#define TUNNEL_VERSION 1
#define TUNNEL_FRAME_LIMIT (256 * KIB)
#define TUNNEL_HEARTBEAT_MS 1000
/* After this much silence an outpost gets no more work, and after that much either end gives up. */
#define TUNNEL_SUSPECT_MS 10000
#define TUNNEL_SILENCE_MS 60000

/* The numbers travel. */
enum tunnel_message {
    TUNNEL_FIRST = 170,
    TUNNEL_STATUS = 170,    /* from the outpost: "self", "obstacle", "not_lending" */
    TUNNEL_HEARTBEAT = 171, /* from the origin */
    TUNNEL_OPEN = 172,      /* from the origin: "stream" */
    TUNNEL_DATA = 173,      /* "stream", "data" */
    TUNNEL_CREDIT = 174,    /* "stream", "bytes" */
    TUNNEL_CLOSE = 175,     /* "stream" */
    TUNNEL_LEAVE = 176,     /* from the origin */
    TUNNEL_LAST = 179,
};

/* How a program on the far side speaks before there is a tether: lines that start with this. */
#define REMOTE_PREFIX "mesh-explore: "
#define REMOTE_ERROR REMOTE_PREFIX "error "
#define REMOTE_ENDED REMOTE_PREFIX "ended"

/* Arguments of `mesh explore` that only mesh itself gives. */
#define EXPLORE_IDENTIFY "--identify"
#define EXPLORE_REMOTE_NODE "--outpost"
#define EXPLORE_QUOTE(text) #text
#define EXPLORE_TEXT(macro) EXPLORE_QUOTE(macro)
#define EXPLORE_RELEASE "mesh " MESH_VERSION " tether " EXPLORE_TEXT(TUNNEL_VERSION)
