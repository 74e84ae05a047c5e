/* Files encrypted with libsodium's secretstream: its header, then records of a fixed size, the last
 * of them shorter and tagged as final. Each is bound to a label, so files cannot be swapped. */
#pragma once

#include "crypto/hash.h"

struct file_key {
    uint8_t bytes[crypto_secretstream_xchacha20poly1305_KEYBYTES];
};

struct file_sealer {
    crypto_secretstream_xchacha20poly1305_state state;
    struct hash label;
    struct buf pending; /* less than a record */
};

/* Each appends to `out` what is to be written next. */
void file_sealer_start(struct file_sealer *sealer, const struct file_key *key,
                       const struct hash *label, struct buf *out);
void file_sealer_add(struct file_sealer *sealer, struct span bytes, struct buf *out);
void file_sealer_finish(struct file_sealer *sealer, struct buf *out);
void file_sealer_free(struct file_sealer *sealer);

/* Gives `take` the content a record at a time, leaving the file's offset alone. Fails if `take`
 * does, or the file is not whole and genuine. */
int sealed_file_read(int fd, const struct file_key *key, const struct hash *label,
                     int (*take)(void *context, struct span bytes), void *context);
