/* Looks a request's result up in the cache, here and across the mesh. */
#pragma once

#include "node/origin/state.h"
#include "toolchain/cache/fs_view_disk.h"

/* What MESH_CACHE in `env` asks for. */
enum cache_mode recall_mode(const struct strings *env);

/* For a request that could travel. Finishes it from the cache, or sooner or later calls
 * request_proceed. */
void recall_begin(struct request *request);
/* The same with a loose key; it is request_resume that is called on a miss. */
void recall_loosely(struct request *request, struct recipe loose);

/* Its wrapper is given a result from the cache of this node. */
void recall_count_hit(struct request *request, const char *node);
void recall_give_up_loosely(struct request *request);
void recall_give_up_claim(struct request *request);
void recall_end(struct request *request);

/* Starts `look`, for the caller to end. */
struct subject recall_look(struct request *request, struct recipe recipe, struct disk_look *look);
/* The recipe under which a stand-in compiler's results are filed. */
struct recipe recall_apart(struct recipe recipe);
