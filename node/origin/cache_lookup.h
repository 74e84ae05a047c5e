/* Looks a request's result up in the cache, here and across the mesh. */
#pragma once

#include "node/origin/state.h"
#include "toolchain/cache/fs_view_disk.h"

/* What MESH_CACHE in `env` asks for. */
enum cache_mode cache_lookup_mode(const struct strings *env);

/* For a request that could travel. Finishes it from the cache, or sooner or later calls
 * request_dispatch. */
void cache_lookup_begin(struct request *request);
/* The same with a loose key; it is request_resume that is called on a miss. */
void cache_lookup_by_cpp_key(struct request *request, struct cache_key cpp_key);

/* Its wrapper is given a result from the cache of this node. */
void cache_lookup_count_hit(struct request *request, const char *node);
void cache_lookup_cancel_cpp(struct request *request);
void cache_lookup_release_lock(struct request *request);
void cache_lookup_end(struct request *request);

/* Starts `look`, for the caller to end. */
struct fs_view cache_lookup_view(struct request *request, struct cache_key cache_key,
                                 struct disk_view *look);
/* The recipe under which a stand-in compiler's results are filed. */
struct cache_key cache_lookup_cross_key(struct cache_key cache_key);
