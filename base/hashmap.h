/* A hash table from bytes to pointers. It copies its keys and does not own its values. */
#pragma once

#include "base/buf.h"

struct table_slot;

/* Zero it to start. */
struct table {
    struct table_slot **buckets;
    size_t bucket_count, count;
};

/* Quick, and different in every process. */
uint32_t table_hash(struct span key);
void *table_get(const struct table *table, struct span key);
/* `value` is not NULL. Returns the value that it replaces, if any. */
void *table_put(struct table *table, struct span key, void *value);
/* Returns the value that was removed, if any. */
void *table_remove(struct table *table, struct span key);
/* Calls `release` on each value unless it is NULL, and leaves the table empty and usable. */
void table_free(struct table *table, void (*release)(void *value));
