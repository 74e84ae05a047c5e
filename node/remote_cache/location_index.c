/* Eight bytes a pointer, in buckets that hold the latest first and drop the earliest. They are in a
 * nameless file, so that a node's memory does not grow with the room's cache. */
#include "node/remote_cache/location_index.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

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

static off_t place_of(uint64_t tag)
{
    return (off_t)(tag % (LIMIT_POINTERS / BUCKET) * BUCKET * sizeof(uint64_t));
}

/* What was never written, or cannot be read, is empty. */
static void load(const struct pointers *pointers, off_t at, uint64_t *slots, size_t count)
{
    ssize_t got = pointers->is_used ? pread(pointers->fd, slots, count * sizeof *slots, at) : 0;
    size_t whole = got > 0 ? (size_t)got / sizeof *slots : 0;
    memset(slots + whole, 0, (count - whole) * sizeof *slots);
}

static void save(struct pointers *pointers, off_t at, const uint64_t bucket[BUCKET])
{
    pointers->is_used |= pwrite(pointers->fd, bucket, BUCKET * sizeof *bucket, at) > 0;
}

void pointers_start(struct pointers *pointers, const char *dir)
{
    *pointers = (struct pointers){.fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)};
    if (pointers->fd < 0)
        pointers->fd = memfd_create("pointers", MFD_CLOEXEC);
}

void pointers_add(struct pointers *pointers, uint64_t tag, uint16_t holder)
{
    uint64_t bucket[BUCKET], slot = tag << HOLDER_BITS | (holder + 1U);
    size_t replaced = 0;
    load(pointers, place_of(tag), bucket, BUCKET);
    for (size_t alike = 0; replaced < BUCKET - 1 && bucket[replaced] != slot; replaced++)
        if (bucket[replaced] >> HOLDER_BITS == tag && ++alike == CACHE_HOLDERS)
            break;
    if (bucket[0] == slot)
        return;
    memmove(bucket + 1, bucket, replaced * sizeof *bucket);
    bucket[0] = slot;
    save(pointers, place_of(tag), bucket);
}

size_t pointers_find(const struct pointers *pointers, uint64_t tag, uint16_t holders[CACHE_HOLDERS])
{
    uint64_t bucket[BUCKET];
    size_t count = 0;
    load(pointers, place_of(tag), bucket, BUCKET);
    for (size_t i = 0; i < BUCKET && bucket[i] && count < CACHE_HOLDERS; i++)
        if (bucket[i] >> HOLDER_BITS == tag)
            holders[count++] = holder_in(bucket[i]);
    return count;
}

/* Returns whether the holder was there. */
static bool drop_from(uint64_t bucket[BUCKET], uint16_t holder)
{
    size_t kept = 0, count = 0;
    for (; count < BUCKET && bucket[count]; count++)
        if (holder_in(bucket[count]) != holder)
            bucket[kept++] = bucket[count];
    memset(bucket + kept, 0, (BUCKET - kept) * sizeof *bucket);
    return kept < count;
}

void pointers_forget(struct pointers *pointers, uint16_t holder)
{
    uint64_t slots[64 * BUCKET];
    for (size_t start = 0; pointers->is_used && start < LIMIT_POINTERS; start += COUNT_OF(slots)) {
        load(pointers, (off_t)(start * sizeof *slots), slots, COUNT_OF(slots));
        for (size_t i = 0; i < COUNT_OF(slots); i += BUCKET)
            if (drop_from(slots + i, holder))
                save(pointers, (off_t)((start + i) * sizeof *slots), slots + i);
    }
}

void pointers_clear(struct pointers *pointers)
{
    pointers->is_used = pointers->is_used && ftruncate(pointers->fd, 0);
}

void pointers_end(struct pointers *pointers)
{
    if (pointers->fd >= 0)
        close(pointers->fd);
}
