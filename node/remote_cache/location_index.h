/* What a keeper remembers of who holds what: only hints, which may be dropped at any time. */
#pragma once

#include "crypto/hash.h"
#include "node/remote_cache/protocol.h"

#define TAG_SIZE 6

struct pointers {
    int fd; /* slots, each a tag above a holder's number plus one; 0 is free */
    bool is_used;
};

/* The short name of a key, or with `id` of one of its results. */
uint64_t tag_of(const struct hash *key, const struct hash *id);
uint64_t tag_read(const uint8_t bytes[TAG_SIZE]);
void tag_append(struct buf *out, uint64_t tag);

void pointers_start(struct pointers *pointers, const char *dir);
void pointers_add(struct pointers *pointers, uint64_t tag, uint16_t holder);
/* The latest first. Returns how many. */
size_t pointers_find(const struct pointers *pointers, uint64_t tag,
                     uint16_t holders[CACHE_HOLDERS]);
void pointers_forget(struct pointers *pointers, uint16_t holder);
void pointers_clear(struct pointers *pointers);
void pointers_end(struct pointers *pointers);
