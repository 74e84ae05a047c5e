/* Eight bytes an entry, in buckets that hold the latest first and drop the earliest. They are in a
 * nameless file, so that a node's memory does not grow with the mesh's cache. */
#include "node/remote_cache/location_index.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BUCKET ((size_t)32)
#define REPLICA_BITS 16

_Static_assert(LIMIT_MEMBERS < UINT16_MAX, "a replica's number must fit");

uint64_t location_tag_read(const uint8_t bytes[TAG_SIZE])
{
    uint64_t tag = 0;
    for (size_t i = 0; i < TAG_SIZE; i++)
        tag = tag << 8 | bytes[i];
    return tag;
}

void location_tag_append(struct buf *out, uint64_t tag)
{
    for (size_t i = TAG_SIZE; i--;)
        buf_append(out, &(uint8_t){(uint8_t)(tag >> 8 * i)}, 1);
}

uint64_t location_tag_of(const struct hash *key, const struct hash *id)
{
    return id ? location_tag_read(key->bytes + TAG_SIZE) ^ location_tag_read(id->bytes)
              : location_tag_read(key->bytes);
}

static uint16_t replica_in(uint64_t slot)
{
    return (uint16_t)(slot - 1);
}

static off_t place_of(uint64_t tag)
{
    return (off_t)(tag % (LIMIT_CACHE_LOCATIONS / BUCKET) * BUCKET * sizeof(uint64_t));
}

/* What was never written, or cannot be read, is empty. */
static void load(const struct location_index *locations, off_t at, uint64_t *slots, size_t count)
{
    ssize_t got = locations->is_used ? pread(locations->fd, slots, count * sizeof *slots, at) : 0;
    size_t whole = got > 0 ? (size_t)got / sizeof *slots : 0;
    memset(slots + whole, 0, (count - whole) * sizeof *slots);
}

static void save(struct location_index *locations, off_t at, const uint64_t bucket[BUCKET])
{
    locations->is_used |= pwrite(locations->fd, bucket, BUCKET * sizeof *bucket, at) > 0;
}

void location_index_start(struct location_index *locations, const char *dir)
{
    *locations = (struct location_index){.fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)};
    if (locations->fd < 0)
        locations->fd = memfd_create("locations", MFD_CLOEXEC);
}

void location_index_add(struct location_index *locations, uint64_t tag, uint16_t replica)
{
    uint64_t bucket[BUCKET], slot = tag << REPLICA_BITS | (replica + 1U);
    size_t replaced = 0;
    load(locations, place_of(tag), bucket, BUCKET);
    for (size_t alike = 0; replaced < BUCKET - 1 && bucket[replaced] != slot; replaced++)
        if (bucket[replaced] >> REPLICA_BITS == tag && ++alike == CACHE_REPLICAS)
            break;
    if (bucket[0] == slot)
        return;
    memmove(bucket + 1, bucket, replaced * sizeof *bucket);
    bucket[0] = slot;
    save(locations, place_of(tag), bucket);
}

size_t location_index_find(const struct location_index *locations, uint64_t tag,
                           uint16_t replicas[CACHE_REPLICAS])
{
    uint64_t bucket[BUCKET];
    size_t count = 0;
    load(locations, place_of(tag), bucket, BUCKET);
    for (size_t i = 0; i < BUCKET && bucket[i] && count < CACHE_REPLICAS; i++)
        if (bucket[i] >> REPLICA_BITS == tag)
            replicas[count++] = replica_in(bucket[i]);
    return count;
}

/* Returns whether the replica was there. */
static bool drop_from(uint64_t bucket[BUCKET], uint16_t replica)
{
    size_t kept = 0, count = 0;
    for (; count < BUCKET && bucket[count]; count++)
        if (replica_in(bucket[count]) != replica)
            bucket[kept++] = bucket[count];
    memset(bucket + kept, 0, (BUCKET - kept) * sizeof *bucket);
    return kept < count;
}

void location_index_forget(struct location_index *locations, uint16_t replica)
{
    uint64_t slots[64 * BUCKET];
    for (size_t start = 0; locations->is_used && start < LIMIT_CACHE_LOCATIONS;
         start += COUNT_OF(slots)) {
        load(locations, (off_t)(start * sizeof *slots), slots, COUNT_OF(slots));
        for (size_t i = 0; i < COUNT_OF(slots); i += BUCKET)
            if (drop_from(slots + i, replica))
                save(locations, (off_t)((start + i) * sizeof *slots), slots + i);
    }
}

void location_index_clear(struct location_index *locations)
{
    locations->is_used = locations->is_used && ftruncate(locations->fd, 0);
}

void location_index_end(struct location_index *locations)
{
    if (locations->fd >= 0)
        close(locations->fd);
}
