/* What one lender has been told of the catalog. All that leaves the origin passes through here,
 * and is cut to the scope of the task that it is told for. */
#pragma once

#include "toolchain/inputs/file_cache.h"
#include "toolchain/policy/access_policy.h"

/* How much of a path is wanted. The numbers travel. */
enum want {
    WANT_STATUS,
    WANT_CONTENT,
    WANT_LISTING,
};

struct feed;

/* `send` gets each sealed batch of facts. */
struct feed *feed_new(struct catalog *catalog, void (*send)(void *context, struct span sealed),
                      void *context);
void feed_free(struct feed *feed);
struct catalog *feed_catalog(const struct feed *feed);

/* Takes back what has changed since it was told. */
void feed_correct(struct feed *feed);
void feed_flush(struct feed *feed);

/* Tells each step of an absolute path, the last fresh from the disk, and returns the item where the
 * walk ended, if any. */
struct item *feed_tell_path(struct feed *feed, const struct scope *scope, const char *path,
                            bool follow, enum want want);
/* The same for a guess at what a task will read: cheap, and silent about what is not there.
 * Tells the directories' listings, so that the task's own search costs no round trip. Returns the
 * file or directory if it exists. */
struct item *feed_tell_guess(struct feed *feed, const struct scope *scope, struct item *from,
                             const char *path);

/* The file with this id if the lender has been told its hash, which is its licence to fetch it. */
struct item *feed_licensed_file(const struct feed *feed, uint64_t id);
bool feed_told_as_public(const struct feed *feed, const struct item *file);
/* True the first time that it is asked about this state of a licensed file with this `stamp`. */
bool feed_first_visit(struct feed *feed, const struct item *item, uint16_t stamp);
