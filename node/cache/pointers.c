/* Eight bytes a pointer, in buckets that hold the latest first and drop the earliest. */
#include "node/cache/pointers.h"

#include <stdlib.h>
#include <string.h>

#define BUCKET ((size_t)32)
#define HOLDER_BITS 16

_Static_assert(LIMIT_MEMBERS < UINT16_MAX, "a holder's number must fit");

uint64_t tag_read(const uint8_t bytes[TAG_SIZE])
{
    uint64_t tag = 0;
    for (size_t i = 0; i < TAG_SIZE; i++)
        tag = tag << 8 | bytes[i];
    return tag;
}

void tag_append(struct buf *out, uint64_t tag)
{
    for (size_t i = TAG_SIZE; i--;)
        buf_append(out, &(uint8_t){(uint8_t)(tag >> 8 * i)}, 1);
}

uint64_t tag_of(const struct hash *key, const struct hash *id)
{
    return id ? tag_read(key->bytes + TAG_SIZE) ^ tag_read(id->bytes) : tag_read(key->bytes);
}

static uint16_t holder_in(uint64_t slot)
{
    return (uint16_t)(slot - 1);
}

static uint64_t *bucket_of(const struct pointers *pointers, uint64_t tag)
{
    return pointers->slots + tag % (pointers->capacity / BUCKET) * BUCKET;
}

static void put_first(uint64_t *bucket, size_t replaced, uint64_t slot)
{
    memmove(bucket + 1, bucket, replaced * sizeof *bucket);
    bucket[0] = slot;
}

static void grow(struct pointers *pointers)
{
    struct pointers old = *pointers;
    pointers->capacity = old.capacity ? 2 * old.capacity : 16 * BUCKET;
    pointers->slots = mem_new(pointers->capacity * sizeof *pointers->slots);
    for (size_t i = old.capacity; i--;)
        if (old.slots[i])
            put_first(bucket_of(pointers, old.slots[i] >> HOLDER_BITS), BUCKET - 1, old.slots[i]);
    free(old.slots);
}

void pointers_add(struct pointers *pointers, uint64_t tag, uint16_t holder)
{
    if (!pointers->capacity ||
        (pointers->capacity < LIMIT_POINTERS && bucket_of(pointers, tag)[BUCKET - 1]))
        grow(pointers);
    uint64_t *bucket = bucket_of(pointers, tag), slot = tag << HOLDER_BITS | (holder + 1U);
    size_t replaced = 0;
    for (size_t alike = 0; replaced < BUCKET - 1 && bucket[replaced] != slot; replaced++)
        if (bucket[replaced] >> HOLDER_BITS == tag && ++alike == CACHE_HOLDERS)
            break;
    put_first(bucket, replaced, slot);
}

size_t pointers_find(const struct pointers *pointers, uint64_t tag, uint16_t holders[CACHE_HOLDERS])
{
    size_t count = 0;
    const uint64_t *bucket = pointers->capacity ? bucket_of(pointers, tag) : NULL;
    for (size_t i = 0; bucket && i < BUCKET && bucket[i] && count < CACHE_HOLDERS; i++)
        if (bucket[i] >> HOLDER_BITS == tag)
            holders[count++] = holder_in(bucket[i]);
    return count;
}

void pointers_forget(struct pointers *pointers, uint16_t holder)
{
    for (size_t start = 0; start < pointers->capacity; start += BUCKET) {
        uint64_t *bucket = pointers->slots + start;
        size_t kept = 0;
        for (size_t i = 0; i < BUCKET; i++)
            if (bucket[i] && holder_in(bucket[i]) != holder)
                bucket[kept++] = bucket[i];
        memset(bucket + kept, 0, (BUCKET - kept) * sizeof *bucket);
    }
}

void pointers_free(struct pointers *pointers)
{
    free(pointers->slots);
    *pointers = (struct pointers){0};
}
