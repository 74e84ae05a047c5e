#include "base/hashmap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

struct table_slot {
    struct table_slot *next;
    void *value;
    uint32_t hash, key_size;
    uint8_t key[];
};

/* Seeded per process, since peers choose some of the keys. */
uint32_t table_hash(struct span key)
{
    static uint64_t seed;
    if (!seed) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        memcpy(&seed, (const uint8_t *)getauxval(AT_RANDOM) + 8, sizeof seed);
    uint64_t hash = seed ^ key.size;
    for (size_t at = 0; at < key.size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, key.data + at, MIN_OF(key.size - at, 8));
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return (uint32_t)(hash * 0xbf58476d1ce4e5b9U >> 32);
}

static struct table_slot **find(const struct table *table, struct span key, uint32_t hash)
{
    struct table_slot **link = &table->buckets[hash & (table->bucket_count - 1)];
    while (*link &&
           ((*link)->hash != hash || !span_equal(span_of((*link)->key, (*link)->key_size), key)))
        link = &(*link)->next;
    return link;
}

static void grow(struct table *table)
{
    size_t count = table->bucket_count ? 2 * table->bucket_count : 16;
    struct table_slot **buckets = mem_new(count * sizeof(struct table_slot *));
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct table_slot *slot = table->buckets[i], *next; slot; slot = next) {
            next = slot->next;
            slot->next = buckets[slot->hash & (count - 1)];
            buckets[slot->hash & (count - 1)] = slot;
        }
    }
    free(table->buckets);
    table->buckets = buckets;
    table->bucket_count = count;
}

void *table_get(const struct table *table, struct span key)
{
    struct table_slot *slot = table->count ? *find(table, key, table_hash(key)) : NULL;
    return slot ? slot->value : NULL;
}

void *table_put(struct table *table, struct span key, void *value)
{
    if (table->count >= table->bucket_count)
        grow(table);
    uint32_t hash = table_hash(key);
    struct table_slot **link = find(table, key, hash);
    if (!*link) {
        *link = mem_new(sizeof **link + key.size);
        (*link)->hash = hash;
        (*link)->key_size = (uint32_t)key.size;
        if (key.size)
            memcpy((*link)->key, key.data, key.size);
        table->count++;
    }
    void *replaced = (*link)->value;
    (*link)->value = value;
    return replaced;
}

void *table_remove(struct table *table, struct span key)
{
    if (!table->count)
        return NULL;
    struct table_slot **link = find(table, key, table_hash(key)), *slot = *link;
    if (!slot)
        return NULL;
    void *value = slot->value;
    *link = slot->next;
    free(slot);
    table->count--;
    return value;
}

void table_free(struct table *table, void (*release)(void *value))
{
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct table_slot *slot = table->buckets[i], *next; slot; slot = next) {
            next = slot->next;
            if (release)
                release(slot->value);
            free(slot);
        }
    }
    free(table->buckets);
    *table = (struct table){0};
}
