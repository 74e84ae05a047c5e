/* What the cache takes from a file's content. Its hash is not the CAS's, which lenders are told: a
 * result opens only to one who has had the bytes themselves. */
#pragma once

#include "base/hashmap.h"
#include "crypto/hash.h"

enum input_flag {
    INPUT_IS_PROGRAM = 1,
    INPUT_COMPARES_TIMES = 2, /* a precompiled header, or #pragma GCC dependency */
    INPUT_NAMES_ROOT = 4,
};

struct input_digest {
    struct hash hash;
    unsigned flags;
    uint64_t root_tag; /* of the root that INPUT_NAMES_ROOT was judged for */
};

/* Remembered by content hash. Zero it to start. */
struct input_digests {
    struct hashmap by_hash;
};

/* A file with the content hash `hash`. `open` gives a descriptor that is then closed, or -1. */
struct input_file {
    const struct hash *hash;
    const char *path;
    int (*open)(void *context);
    void *context;
};

/* Fails if the file cannot be read, or has changed. With a NULL `root`, INPUT_NAMES_ROOT is not to
 * be relied on. */
bool input_digest_of(struct input_digests *digests, const struct input_file *file, const char *root,
                     struct input_digest *out);
/* Spares reading a file again that is no program, and whose `content` is known to have `hash`. */
void input_digests_learn(struct input_digests *digests, const struct hash *hash,
                         struct span content, const char *root);
void input_digests_free(struct input_digests *digests);

/* The flags of a text, but for INPUT_NAMES_ROOT. */
unsigned input_digest_flags(struct span text);
