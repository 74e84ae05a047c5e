/* A hash map from bytes to pointers. It copies its keys and does not own its values. */
#pragma once

#include "base/buf.h"

struct hashmap_slot;

/* Zero it to start. */
struct hashmap {
    struct hashmap_slot **buckets;
    size_t bucket_count, count;
};

/* Quick, and different in every process. */
uint32_t hashmap_hash(struct span key);
void *hashmap_get(const struct hashmap *map, struct span key);
/* `value` is not NULL. Returns the value that it replaces, if any. */
void *hashmap_put(struct hashmap *map, struct span key, void *value);
/* Returns the value that was removed, if any. */
void *hashmap_remove(struct hashmap *map, struct span key);
/* Calls `release` on each value unless it is NULL, and leaves the map empty and usable. */
void hashmap_free(struct hashmap *map, void (*release)(void *value));
