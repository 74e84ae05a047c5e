/* A task as the cache sees it, with a way to look at its files: on the origin's disk, or as a
 * sandbox showed them. Both must give the same answers. */
#pragma once

#include <sys/stat.h>

#include "toolchain/cache/access_log.h"
#include "toolchain/cache/key.h"
#include "toolchain/inputs/fact.h"
#include "toolchain/inputs/input_digest.h"

/* Besides ACCESS_READ: opens a file too. */
#define FS_VIEW_OPEN 256

/* Where a path leads. Its pointers last until the next look. */
struct file_info {
    int error; /* if not 0, the rest is not set */
    enum fact_kind kind;
    const char *real; /* clean, with no symlink before its last component */
    const char *target;
    bool is_executable;
    uint64_t size, inode; /* as in a fact */
    int64_t mtime_ns;
    struct input_digest digest; /* of a file, with ACCESS_READ */
    struct span names;          /* of a directory, with ACCESS_LIST; as in a fact */
    const struct stat *status;  /* on a disk only */
    int fd;                     /* of a file, with FS_VIEW_OPEN: for the caller to close, or -1 */
};

struct fs_view {
    const struct task *task; /* with the variables that are sent */
    const struct cache_params *params;
    struct cache_key cache_key;
    /* `uses` is ACCESS_LSTAT, or else a last symlink is followed. False if it cannot tell. */
    bool (*look)(void *context, const char *path, unsigned uses, struct file_info *out);
    void *context;
};
