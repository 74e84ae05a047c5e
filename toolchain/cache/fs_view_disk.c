#include "toolchain/cache/fs_view_disk.h"

#include <string.h>

#include "base/clock.h"
#include "base/path.h"

static struct cached_path *step(void *context, struct cached_path *dir,
                                const struct path_iter *iter)
{
    struct disk_view *disk = context;
    size_t known = disk->file_cache->items.count;
    struct cached_path *item = file_cache_child(disk->file_cache, dir, iter->name);
    if (!item || item->looked_at == disk->stamp)
        return item;
    if (item->index < known)
        file_cache_check(disk->file_cache, item, disk->check);
    item->looked_at = disk->stamp;
    VEC_PUSH(disk->observed.ids, item->id);
    return item;
}

/* Where the first `length` bytes of `path` lead, if that is a directory. */
static struct cached_path *find_dir(struct disk_view *disk, const char *path, size_t length)
{
    if (!length || length >= sizeof disk->last_dir)
        return NULL;
    if (strncmp(disk->last_dir, path, length) != 0 || disk->last_dir[length]) {
        struct file_cache_walk walk = {.follow = true, .step = step, .context = disk};
        memcpy(disk->last_dir, path, length);
        disk->last_dir[length] = '\0';
        struct cached_path *dir =
            file_cache_walk(disk->file_cache, disk->cwd, disk->last_dir, &walk);
        disk->last_dir_item = dir && dir->kind == FACT_DIR ? dir : NULL;
    }
    return disk->last_dir_item;
}

/* NULL if it cannot tell. */
static struct cached_path *descend(struct disk_view *disk, const char *path, bool follow,
                                   int *error)
{
    struct file_cache_walk walk = {.follow = follow, .step = step, .context = disk};
    const char *name = path_name(path);
    struct cached_path *dir = find_dir(disk, path, (size_t)(name - path));
    struct cached_path *item =
        file_cache_walk(disk->file_cache, dir ? dir : disk->cwd, dir ? name : path, &walk);
    *error = walk.error;
    return item && item->kind == FACT_OPAQUE && item->error ? NULL : item;
}

void disk_view_start(struct disk_view *disk, struct file_cache *file_cache, const char *cwd,
                     uint64_t since_us)
{
    int error;
    *disk = (struct disk_view){
        .file_cache = file_cache, .stamp = ++file_cache->looks, .check = {clock_us(), since_us}};
    struct cached_path *dir = descend(disk, cwd, true, &error);
    disk->cwd = dir && dir->kind == FACT_DIR && !strcmp(dir->path, cwd) ? dir : NULL;
}

void disk_view_end(struct disk_view *disk)
{
    observations_free(&disk->observed);
}

static bool is_served(const struct disk_view *disk, const struct cached_path *item)
{
    const char *secret = disk->file_cache->secret;
    return !disk->policy ||
           (!(secret && !strcmp(item->path, secret)) &&
            access_disclosure(disk->policy, item->path, &item->status) == DISCLOSE_CONTENT);
}

static bool may_read(struct disk_view *disk, const struct cached_path *item)
{
    if (is_served(disk, item))
        return true;
    disk->exceeded_policy = true;
    return !disk->obeys_policy;
}

static bool read_content(struct disk_view *disk, struct cached_path *item, struct file_info *out)
{
    return may_read(disk, item) &&
           file_cache_digest(disk->file_cache, item, disk->root, &out->digest);
}

static bool read_names(struct disk_view *disk, struct cached_path *item, struct file_info *out)
{
    if (!may_read(disk, item) || !file_cache_list(disk->file_cache, item))
        return false;
    VEC_PUSH(disk->observed.ids, item->listing_id);
    out->names = buf_span(&item->names);
    return true;
}

bool disk_view_look(void *context, const char *path, unsigned uses, struct file_info *out)
{
    struct disk_view *disk = context;
    *out = (struct file_info){0};
    struct cached_path *item =
        disk->cwd ? descend(disk, path, uses != ACCESS_LSTAT, &out->error) : NULL;
    if (!item || out->error)
        return item;
    if ((item->kind == FACT_FILE && uses & ACCESS_READ && !read_content(disk, item, out)) ||
        (item->kind == FACT_DIR && uses & ACCESS_LIST && !read_names(disk, item, out)))
        return false;
    const struct stat *status = &item->status;
    out->fd = item->kind == FACT_FILE && uses & FS_VIEW_OPEN ? file_cache_open(item) : -1;
    out->kind = item->kind;
    out->real = item->path;
    out->target = item->target;
    out->is_executable = status->st_mode & 0111;
    /* A stamp shows nothing of a file that may be mapped for writing. */
    out->status = item->is_hashed && item->has_writer ? NULL : status;
    if (item->kind != FACT_FILE ||
        (disk->obeys_policy && !(uses & ACCESS_READ) && !is_served(disk, item)))
        return true;
    out->size = (uint64_t)status->st_size;
    out->inode = fact_inode_of(status);
    out->mtime_ns = clock_nanoseconds(status->st_mtim);
    return true;
}
