/* What one lender has been told of the file cache. All that leaves the origin passes through here,
 * and is cut to the access policy of the task that it is told for. */
#pragma once

#include "toolchain/inputs/file_cache.h"
#include "toolchain/policy/access_policy.h"

/* How much of a path is wanted. The numbers are on the wire. */
enum fact_want {
    WANT_STATUS,
    WANT_CONTENT,
    WANT_LISTING,
};

struct fact_sync;

/* `send` gets each packed batch of facts. */
struct fact_sync *fact_sync_new(struct file_cache *cache,
                                void (*send)(void *context, struct span packed), void *context);
void fact_sync_free(struct fact_sync *sync);

/* Takes back what has changed since it was told. */
void fact_sync_correct(struct fact_sync *sync);
void fact_sync_flush(struct fact_sync *sync);

/* Tells each step of an absolute path, the last fresh from the disk, and returns the item where the
 * walk ended, if any. */
struct cached_path *fact_sync_path(struct fact_sync *sync, const struct access_policy *policy,
                                   const char *path, bool follow, enum fact_want want);
/* The same for a guess at what a task will read: cheap, and silent about what is not there.
 * Tells the directories' listings, so that the task's own search costs no round trip. Returns the
 * file or directory if it exists. A NULL `from` is the root. */
struct cached_path *fact_sync_guess(struct fact_sync *sync, const struct access_policy *policy,
                                    struct cached_path *from, const char *path);

/* The file with this id if the lender has been told its hash, which lets it fetch that. */
struct cached_path *fact_sync_fetchable(const struct fact_sync *sync, uint64_t id);
bool fact_sync_is_public(const struct fact_sync *sync, const struct cached_path *file);
/* True the first time that it is asked about this state of a fetchable file with this `stamp`. */
bool fact_sync_first_visit(struct fact_sync *sync, const struct cached_path *item, uint16_t stamp);
