/* The one way to send something large to another node: as a run of chunks, between which other
 * messages can pass. A sender stops while chunk_must_wait, and goes on when the channel drains. */
#pragma once

#include "node/io/send.h"

/* Of a buffer. A file's chunks are compressed blocks of LIMIT_CHUNK bytes each. */
#define CHUNK_SIZE (64 * KIB)
/* The number is among the remote cache's, since only there can a chunk open a connection. */
#define CHUNK 159

/* `id` is a file's fact id, a result's lease, or a cache entry's lookup. A buffer states its whole
 * `size`; a file may end early, and marks its `last`. A relay tells how long it waited for it. */
MESSAGE(chunk, CHUNK, (uint64_t, id), (uint64_t, size), (struct span, data), (bool, last),
        (uint32_t, gap_ms));

/* So an urgent message waits behind no more than about two chunks. */
static inline bool chunk_must_wait(const struct channel *channel)
{
    return channel_backlog(channel) >= CHUNK_SIZE;
}

/* Sends the chunk of `whole` that starts at `offset`, and returns where the next one starts. */
size_t chunk_send(struct channel *channel, uint64_t id, struct span whole, size_t offset);

/* Puts one buffer together. Zero it to start, and clear it before the next. */
struct chunk_reader {
    struct buf bytes;
    uint64_t id, size, received; /* the size is 0 before the first chunk */
    bool discards; /* it only counts: the owner has set this, or the disk has no space */
};

/* Returns 1 if the chunk completes the buffer, 0 if more are to come, or -1 if it does not follow
 * the last or the whole would be over `max`. `no_space` gets the cause if it starts to discard. */
int chunk_reader_add(struct chunk_reader *reader, const struct chunk *chunk, uint64_t max,
                     struct err *no_space);
void chunk_reader_clear(struct chunk_reader *reader);
