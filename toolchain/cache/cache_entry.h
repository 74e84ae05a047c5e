/* An entry as one run of bytes, the same on disk and on the wire. */
#pragma once

#include "toolchain/cache/local_storage.h"

/* Only bytes, so there is no padding and no byte order. */
struct cache_record_header {
    uint8_t magic[8]; /* holds the format's version */
    struct {
        struct hash key, id, manifest, sealed;
    } signed_part;
    struct public_key signer;
    struct signature signature; /* zeros in an entry that is only kept */
    uint8_t manifest_size[4];
    struct hash check; /* of all the above */
};

#define CACHE_RECORD_MOST                                                                          \
    (sizeof(struct cache_record_header) + LIMIT_MANIFEST + LIMIT_CACHED +                          \
     sizeof(struct certificate))

/* The spans borrow. */
struct cache_record {
    struct cache_record_header header;
    struct cache_entry entry;
    struct span bytes;
};

/* Fills the empty `backing`. `publisher` may be NULL. False if there is no space for it. */
bool cache_record_make(struct cache_record *record, const struct cache_entry *entry,
                       const struct identity *publisher, struct buf *backing);
/* Checks the version and every hash, but not the signature. */
bool cache_record_parse(struct cache_record *record, struct span bytes);
bool cache_record_is_signed(const struct cache_record *record);
