#include "node/io/chunk.h"

size_t chunk_send(struct channel *channel, uint64_t id, struct span whole, size_t offset)
{
    struct span data = span_of(whole.data + offset, MIN_OF(whole.size - offset, CHUNK_SIZE));
    SEND(channel, chunk, .id = id, .size = whole.size, .data = data);
    return offset + data.size;
}

int chunk_reader_add(struct chunk_reader *reader, const struct chunk *chunk, uint64_t max,
                     struct err *no_space)
{
    bool is_first = !reader->size;
    if (is_first ? chunk->size > max : chunk->id != reader->id || chunk->size != reader->size)
        return -1;
    if (!chunk->data.size || chunk->data.size > chunk->size - reader->received)
        return -1;
    if (is_first && !reader->discards)
        reader->discards = !buf_try_reserve(&reader->bytes, chunk->size, no_space);
    if (!reader->discards)
        buf_append(&reader->bytes, chunk->data.data, chunk->data.size);
    reader->id = chunk->id;
    reader->size = chunk->size;
    reader->received += chunk->data.size;
    return reader->received == reader->size;
}

void chunk_reader_clear(struct chunk_reader *reader)
{
    buf_free(&reader->bytes);
    *reader = (struct chunk_reader){0};
}
