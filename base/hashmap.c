#include "base/hashmap.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

struct hashmap_slot {
    struct hashmap_slot *next;
    void *value;
    uint32_t hash, key_size;
    uint8_t key[];
};

/* Seeded per process, since peers choose some of the keys. */
uint32_t hashmap_hash(struct span key)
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

static struct hashmap_slot **find(const struct hashmap *map, struct span key, uint32_t hash)
{
    struct hashmap_slot **link = &map->buckets[hash & (map->bucket_count - 1)];
    while (*link &&
           ((*link)->hash != hash || !span_equal(span_of((*link)->key, (*link)->key_size), key)))
        link = &(*link)->next;
    return link;
}

static void grow(struct hashmap *map)
{
    size_t count = map->bucket_count ? 2 * map->bucket_count : 16;
    struct hashmap_slot **buckets = mem_new(count * sizeof(struct hashmap_slot *));
    for (size_t i = 0; i < map->bucket_count; i++) {
        for (struct hashmap_slot *slot = map->buckets[i], *next; slot; slot = next) {
            next = slot->next;
            slot->next = buckets[slot->hash & (count - 1)];
            buckets[slot->hash & (count - 1)] = slot;
        }
    }
    free(map->buckets);
    map->buckets = buckets;
    map->bucket_count = count;
}

void *hashmap_get(const struct hashmap *map, struct span key)
{
    struct hashmap_slot *slot = map->count ? *find(map, key, hashmap_hash(key)) : NULL;
    return slot ? slot->value : NULL;
}

void *hashmap_put(struct hashmap *map, struct span key, void *value)
{
    if (map->count >= map->bucket_count)
        grow(map);
    uint32_t hash = hashmap_hash(key);
    struct hashmap_slot **link = find(map, key, hash);
    if (!*link) {
        *link = mem_new(sizeof **link + key.size);
        (*link)->hash = hash;
        (*link)->key_size = (uint32_t)key.size;
        if (key.size)
            memcpy((*link)->key, key.data, key.size);
        map->count++;
    }
    void *replaced = (*link)->value;
    (*link)->value = value;
    return replaced;
}

void *hashmap_remove(struct hashmap *map, struct span key)
{
    if (!map->count)
        return NULL;
    struct hashmap_slot **link = find(map, key, hashmap_hash(key)), *slot = *link;
    if (!slot)
        return NULL;
    void *value = slot->value;
    *link = slot->next;
    free(slot);
    map->count--;
    return value;
}

void hashmap_free(struct hashmap *map, void (*release)(void *value))
{
    for (size_t i = 0; i < map->bucket_count; i++) {
        for (struct hashmap_slot *slot = map->buckets[i], *next; slot; slot = next) {
            next = slot->next;
            if (release)
                release(slot->value);
            free(slot);
        }
    }
    free(map->buckets);
    *map = (struct hashmap){0};
}
