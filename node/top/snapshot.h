/* The mesh at one moment, as `mesh top` shows it. Every text in it is printable. */
#pragma once

#include "node/stats/replies.h"

enum lane_use {
    LANE_OWN,   /* a command of that PC's own user */
    LANE_LENT,  /* a task of another PC */
    LANE_YOURS, /* a task of the one who is watching */
};

/* A busy core. */
struct lane {
    enum lane_use use;
    char origin[LIMIT_NAME];
    char file[LIMIT_NAME]; /* empty unless it is LANE_YOURS */
    uint32_t ms;
};

struct scene_pc {
    struct vitals vitals;
    bool is_self, is_missing;
    uint64_t in, out; /* bytes a second */
    uint64_t hits, lookups;
    VEC(struct lane) lanes;
};

/* Zero it to start. */
struct scene {
    VEC(struct scene_pc) pcs;
};

void scene_read(struct scene *scene, const struct replies *replies);
void scene_free(struct scene *scene);
void scene_format_json(const struct scene *scene, const struct replies *replies, struct buf *out);
