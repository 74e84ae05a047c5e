/* What an index node remembers of who holds what: only hints, which may be dropped at any time. */
#pragma once

#include "crypto/hash.h"
#include "node/remote_cache/protocol.h"

#define TAG_SIZE 6

struct location_index {
    int fd; /* slots, each a tag above a replica's number plus one; 0 is free */
    bool is_used;
};

/* The short name of a key, or with `id` of one of its results. */
uint64_t location_tag_of(const struct hash *key, const struct hash *id);
uint64_t location_tag_read(const uint8_t bytes[TAG_SIZE]);
void location_tag_append(struct buf *out, uint64_t tag);

void location_index_start(struct location_index *locations, const char *dir);
void location_index_add(struct location_index *locations, uint64_t tag, uint16_t replica);
/* The latest first. Returns how many. */
size_t location_index_find(const struct location_index *locations, uint64_t tag,
                           uint16_t replicas[CACHE_REPLICAS]);
void location_index_forget(struct location_index *locations, uint16_t replica);
void location_index_clear(struct location_index *locations);
void location_index_end(struct location_index *locations);
