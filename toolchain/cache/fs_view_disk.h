/* Looks at a task's files on the origin's disk. Every path is checked once between disk_view_start
 * and disk_view_end. */
#pragma once

#include "toolchain/cache/fs_view.h"
#include "toolchain/inputs/observations.h"
#include "toolchain/policy/access_policy.h"

struct disk_view {
    struct file_cache *file_cache;
    struct cached_path *cwd;
    uint32_t stamp;
    struct disk_check check;
    /* Of the last path, as it was spelled. A manifest is sorted, so the next is often the same. */
    char last_dir[256];
    struct cached_path *last_dir_item;
    struct observations observed; /* all that it has relied on */

    /* The caller may set these after the start. */
    const char *root;                   /* as for input_digest_of */
    const struct access_policy *policy; /* to learn of reads that the task would not be served */
    bool obeys_policy;                  /* and to refuse them */

    bool exceeded_policy;
};

/* `since_us` is as in a disk_check. */
void disk_view_start(struct disk_view *disk, struct file_cache *file_cache, const char *cwd,
                     uint64_t since_us);
void disk_view_end(struct disk_view *disk);
/* For a struct fs_view. */
bool disk_view_look(void *context, const char *path, unsigned uses, struct file_info *out);
