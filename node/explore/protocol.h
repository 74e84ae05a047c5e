/* Messages on the tunnel: the one stream between an origin and a remote node of `mesh explore`. */
#pragma once

#include "base/limits.h"
#include "base/schema.h"

/* Both ends must agree on this, and on the release. */
#define TUNNEL_VERSION 1
#define TUNNEL_FRAME_LIMIT (256 * KIB)
#define TUNNEL_HEARTBEAT_MS 1000
/* After this much silence a remote node gets no more work, and after that much either end gives up.
 */
#define TUNNEL_SUSPECT_MS 10000
#define TUNNEL_SILENCE_MS 60000

/* The numbers are on the wire. */
enum tunnel_message {
    TUNNEL_FIRST = 170,
    TUNNEL_STATUS = 170,    /* from the remote node */
    TUNNEL_HEARTBEAT = 171, /* from the origin */
    TUNNEL_OPEN = 172,      /* from the origin */
    TUNNEL_DATA = 173,
    TUNNEL_CREDIT = 174,
    TUNNEL_CLOSE = 175,
    TUNNEL_LEAVE = 176, /* from the origin */
    TUNNEL_LAST = 179,
};

/* `self` is a member_update. `obstacle` is why it can run no task at all. */
MESSAGE(tunnel_status, TUNNEL_STATUS, (const wire_value *, self), (struct span, obstacle),
        (struct span, not_lending));
MESSAGE(tunnel_open, TUNNEL_OPEN, (uint64_t, stream));
MESSAGE(tunnel_data, TUNNEL_DATA, (uint64_t, stream), (struct span, data));
MESSAGE(tunnel_credit, TUNNEL_CREDIT, (uint64_t, stream), (uint32_t, bytes));
MESSAGE(tunnel_close, TUNNEL_CLOSE, (uint64_t, stream));

/* How a program on the remote side speaks before there is a tunnel: lines that start with this. */
#define REMOTE_PREFIX "mesh-explore: "
#define REMOTE_ERROR REMOTE_PREFIX "error "
#define REMOTE_ENDED REMOTE_PREFIX "ended"

/* Arguments of `mesh explore` that only mesh itself gives. */
#define EXPLORE_IDENTIFY "--identify"
#define EXPLORE_REMOTE_NODE "--remote-node"
#define EXPLORE_QUOTE(text) #text
#define EXPLORE_TEXT(macro) EXPLORE_QUOTE(macro)
#define EXPLORE_RELEASE "mesh " MESH_VERSION " tunnel " EXPLORE_TEXT(TUNNEL_VERSION)
