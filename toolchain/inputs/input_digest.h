/* What the cache takes from a file's content. Its hash is not the store's, which lenders are told:
 * a result opens only to one who has had the bytes themselves. */
#pragma once

#include "base/hashmap.h"
#include "crypto/hash.h"

enum trait {
    TRAIT_PROGRAM = 1,
    TRAIT_COMPARES_TIMES = 2, /* a precompiled header, or #pragma GCC dependency */
    TRAIT_NAMES_ROOT = 4,
};

struct essence {
    struct hash hash;
    unsigned traits;
    uint64_t root_tag; /* of the root that TRAIT_NAMES_ROOT was judged for */
};

/* Remembered by store hash. Zero it to start. */
struct essences {
    struct table by_hash;
};

/* A file with the store hash `hash`. `open` gives a descriptor that is then closed, or -1. */
struct specimen {
    const struct hash *hash;
    const char *path;
    int (*open)(void *context);
    void *context;
};

/* Fails if the file cannot be read, or has changed. With a NULL `root`, TRAIT_NAMES_ROOT is not to
 * be relied on. */
bool essence_of(struct essences *essences, const struct specimen *file, const char *root,
                struct essence *out);
void essences_free(struct essences *essences);

/* The traits of a text, but for TRAIT_NAMES_ROOT. */
unsigned essence_traits(struct span text);
