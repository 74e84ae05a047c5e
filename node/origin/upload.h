/* Sends a lender the files that it asked for, no faster than its connection takes them. Small
 * ones go first, in bundles; big ones take turns. */
#pragma once

#include "node/io/channel.h"
#include "toolchain/inputs/fact_sync.h"

/* Pieces of files, read and compressed once for all the lenders that want the same. Zero it to
 * start. It must not outlive the file cache, whose ids it uses. */
struct chunk_cache {
    struct hashmap chunks;
    size_t size;
};

struct upload_stream {
    uint32_t id;
    uint64_t offset;
};

/* Zero it to start. */
struct upload {
    VEC(uint32_t) small;
    VEC(struct upload_stream) streams;
    size_t next_small, next_stream, turn;
};

/* False if that is more than a lender could need. */
bool upload_has_space(const struct upload *upload, size_t count);
/* `file` is NULL if the id names none that the lender may have. */
void upload_add(struct upload *upload, uint32_t id, const struct cached_path *file,
                uint64_t offset);
/* Call it again whenever the channel has drained. */
void upload_pump(struct upload *upload, const struct fact_sync *fact_sync,
                 struct chunk_cache *cache, struct channel *channel);
void upload_free(struct upload *upload);
void chunk_cache_clear(struct chunk_cache *cache);
