/* A lender's files. Public files are named by their hashes and shared between origins. The rest are
 * kept apart for each, encrypted and named under a key that is only ever in memory. Whoever uses a
 * file checks it, so nothing here needs to survive a crash. */
#pragma once

#include "base/limits.h"
#include "crypto/hash.h"
#include "crypto/identity.h"

/* The part of the CAS that one origin's tasks may use. */
struct cas_scope {
    char cas_dir[LIMIT_PATH - 256];
    char origin[NODE_ID_TEXT_SIZE];
    uint8_t key[crypto_kdf_KEYBYTES];
};

/* Creates the CAS below `local_dir`, and gives its path. */
int cas_open(const char *local_dir, char *cas_dir, size_t capacity, struct err *err);
/* Removes the private files that earlier nodes left. */
void cas_clear_private(const char *cas_dir);
/* Removes the files that were used longest ago until the rest fit. */
void cas_trim(const char *cas_dir, uint64_t most_bytes);
/* A file without a name, on the CAS's disk; or -1. */
int cas_open_scratch(const char *cas_dir);

/* An empty scope, with a new key. */
void cas_scope_start(struct cas_scope *scope, const char *cas_dir, const struct node_id *origin);
/* Removes its private files. */
void cas_scope_delete(const struct cas_scope *scope);
void cas_scope_path(const struct cas_scope *scope, const struct hash *hash, bool is_public,
                    char out[LIMIT_PATH]);
/* Decrypts the private file that is open as `fd`; see sealed_file_read. */
int cas_scope_read(const struct cas_scope *scope, int fd, const struct hash *hash,
                   int (*take)(void *context, struct span bytes), void *context);

/* A file on its way in. */
struct cas_writer;

struct cas_writer *cas_writer_start(const struct cas_scope *scope, const struct hash *hash,
                                    bool is_public, struct err *err);
int cas_writer_add(struct cas_writer *writer, struct span bytes, struct err *err);
/* Both free the writer. Publishing fails if the bytes do not have the hash. */
int cas_writer_publish(struct cas_writer *writer, struct err *err);
void cas_writer_discard(struct cas_writer *writer);
