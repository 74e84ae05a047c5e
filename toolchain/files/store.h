/* A lender's files, named by their hashes. Public files are shared between origins; the rest are
 * kept apart for each, so that knowing a hash gets nobody another's file. Whoever uses a file
 * checks its hash, so nothing here needs to survive a crash. */
#pragma once

#include "base/limits.h"
#include "crypto/hash.h"
#include "crypto/identity.h"

/* The part of the store that one origin's tasks may use. */
struct shelf {
    char store[LIMIT_PATH - 256];
    char origin[NODE_ID_TEXT_SIZE];
};

/* Creates the store below `local_folder`, and gives its path. */
int store_open(const char *local_folder, char *store, size_t capacity, struct err *err);
/* Removes one origin's files, or with NULL those of all. */
void store_forget(const char *store, const char *origin);
/* Removes the files that were used longest ago until the rest fit. */
void store_trim(const char *store, uint64_t most_bytes);
/* A file without a name, on the store's disk; or -1. */
int store_open_scratch(const char *store);

void shelf_path(const struct shelf *shelf, const struct hash *hash, bool is_public,
                char out[LIMIT_PATH]);

/* A file on its way in. */
struct draft;

struct draft *draft_start(const struct shelf *shelf, const struct hash *hash, bool is_public,
                          struct err *err);
int draft_add(struct draft *draft, struct span bytes, struct err *err);
/* Both free the draft. Publishing fails if the bytes do not have the hash. */
int draft_publish(struct draft *draft, struct err *err);
void draft_discard(struct draft *draft);
