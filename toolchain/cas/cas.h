/* A lender's files. Public files are named by their hashes and shared between origins. The rest are
 * kept apart for each, encrypted and named under a key that is only ever in memory. Whoever uses a
 * file checks it, so nothing here needs to survive a crash. */
#pragma once

#include "base/limits.h"
#include "crypto/hash.h"
#include "crypto/identity.h"

/* The part of the store that one origin's tasks may use. */
struct shelf {
    char store[LIMIT_PATH - 256];
    char origin[NODE_ID_TEXT_SIZE];
    uint8_t key[crypto_kdf_KEYBYTES];
};

/* Creates the store below `local_dir`, and gives its path. */
int store_open(const char *local_dir, char *store, size_t capacity, struct err *err);
/* Removes the private files that earlier nodes left. */
void store_clear_private(const char *store);
/* Removes the files that were used longest ago until the rest fit. */
void store_trim(const char *store, uint64_t most_bytes);
/* A file without a name, on the store's disk; or -1. */
int store_open_scratch(const char *store);

/* An empty shelf, with a new key. */
void shelf_start(struct shelf *shelf, const char *store, const struct node_id *origin);
/* Removes its private files. */
void shelf_delete(const struct shelf *shelf);
void shelf_path(const struct shelf *shelf, const struct hash *hash, bool is_public,
                char out[LIMIT_PATH]);
/* Decrypts the private file that is open as `fd`; see sealed_file_read. */
int shelf_read(const struct shelf *shelf, int fd, const struct hash *hash,
               int (*take)(void *context, struct span bytes), void *context);

/* A file on its way in. */
struct draft;

struct draft *draft_start(const struct shelf *shelf, const struct hash *hash, bool is_public,
                          struct err *err);
int draft_add(struct draft *draft, struct span bytes, struct err *err);
/* Both free the draft. Publishing fails if the bytes do not have the hash. */
int draft_publish(struct draft *draft, struct err *err);
void draft_discard(struct draft *draft);
