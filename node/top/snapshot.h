/* The mesh at one moment, as `mesh top` shows it. Every text in it is printable. */
#pragma once

#include "node/stats/replies.h"

enum lane_use {
    LANE_OWN,   /* a command of that PC's own user */
    LANE_LENT,  /* a task of another PC */
    LANE_YOURS, /* a task of the one who is watching */
};

/* A busy core. */
struct snapshot_lane {
    enum lane_use use;
    char origin[LIMIT_NAME];
    char file[LIMIT_NAME]; /* empty unless it is LANE_YOURS */
    uint32_t ms;
};

struct snapshot_pc {
    struct node_status status;
    bool is_self, is_missing;
    uint64_t in, out; /* bytes a second */
    uint64_t hits, lookups;
    VEC(struct snapshot_lane) lanes;
};

/* Zero it to start. */
struct snapshot {
    VEC(struct snapshot_pc) pcs;
};

void snapshot_read(struct snapshot *snapshot, const struct stats_replies *replies);
void snapshot_free(struct snapshot *snapshot);
void snapshot_format_json(const struct snapshot *snapshot, const struct stats_replies *replies,
                          struct buf *out);
