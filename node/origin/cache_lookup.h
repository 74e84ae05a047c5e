/* Looks a request's result up in the cache, here and across the mesh. */
#pragma once

#include "node/origin/state.h"
#include "toolchain/cache/fs_view_disk.h"

/* What MESH_CACHE in `env` asks for. */
enum cache_mode cache_lookup_mode(const struct strings *env);

/* For a request that may run remotely. Finishes it from the cache, or sooner or later calls
 * request_dispatch. */
void cache_lookup_begin(struct request *request);
/* The same with a cpp key; it is request_resume that is called on a miss. */
void cache_lookup_by_cpp_key(struct request *request, struct cache_key cpp_key);

void cache_lookup_cancel_cpp(struct request *request);
/* After a miss a request holds the single-flight lock on its key, and others wait for it. */
void cache_lookup_release_lock(struct request *request);
/* Releases the locks of compiles that make no progress. Call it at least once a second. */
void cache_lookup_review_locks(struct origin *origin);
void cache_lookup_free(struct cache_lookup *cache);

struct cache_query cache_lookup_query(const struct request *request);
/* Starts `view`, for the caller to end. */
struct fs_view cache_lookup_view(struct request *request, struct cache_key cache_key,
                                 struct disk_view *view);
/* The key under which a substitute compiler's results are stored. */
struct cache_key cache_lookup_cross_key(struct cache_key cache_key);
