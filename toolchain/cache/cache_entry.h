/* An entry as one run of bytes, the same on disk and on the wire. */
#pragma once

#include "toolchain/cache/local_storage.h"

/* Only bytes, so there is no padding and no byte order. */
struct vault_header {
    uint8_t magic[8]; /* holds the format's version */
    struct {
        struct hash key, id, manifest, sealed;
    } signed_part;
    struct public_key signer;
    struct signature signature; /* zeros in an entry that is only kept */
    uint8_t manifest_size[4];
    struct hash check; /* of all the above */
};

#define VAULT_RECORD_MOST                                                                          \
    (sizeof(struct vault_header) + LIMIT_MANIFEST + LIMIT_CACHED + sizeof(struct certificate))

/* The spans borrow. */
struct vault_record {
    struct vault_header header;
    struct cached entry;
    struct span bytes;
};

/* Fills the empty `storage`. `publisher` may be NULL. False if there is no room for it. */
bool vault_record_make(struct vault_record *record, const struct cached *entry,
                       const struct identity *publisher, struct buf *storage);
/* Checks the version and every hash, but not the signature. */
bool vault_record_parse(struct vault_record *record, struct span bytes);
bool vault_record_is_signed(const struct vault_record *record);
