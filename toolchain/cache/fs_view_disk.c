#include "toolchain/cache/fs_view_disk.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "toolchain/fs/path_iter.h"

static struct item *step(struct disk_look *look, struct item *dir, const char *name)
{
    size_t known = look->catalog->items.count;
    struct item *item = catalog_child(look->catalog, dir, name);
    if (!item || item->looked_at == look->stamp)
        return item;
    if (item->index < known)
        catalog_refresh(look->catalog, item);
    item->looked_at = look->stamp;
    VEC_PUSH(look->seen.ids, item->id);
    return item;
}

/* NULL if it cannot tell. */
static struct item *descend(struct disk_look *look, const char *path, bool follow, int *error)
{
    struct walk walk;
    struct item *at = path[0] == '/' ? look->catalog->root : look->cwd;
    walk_start(&walk, path);
    *error = 0;
    while (at && !*error && walk_next(&walk)) {
        struct item *dir = at;
        if (!strcmp(walk.name, ".."))
            at = dir->parent ? dir->parent : dir;
        else if (!(at = step(look, dir, walk.name)) || (at->kind == FACT_OPAQUE && at->error))
            return NULL;
        else if (at->kind == FACT_ABSENT)
            *error = at->error;
        else if (at->kind == FACT_LINK && (follow || walk.needs_dir))
            at = !walk_follow(&walk, at->target) ? NULL
                 : at->target[0] == '/'          ? look->catalog->root
                                                 : dir;
        else if (at->kind != FACT_DIR && walk.needs_dir)
            *error = ENOTDIR;
    }
    return walk.error ? NULL : at;
}

void disk_look_start(struct disk_look *look, struct catalog *catalog, const char *cwd)
{
    int error;
    *look = (struct disk_look){.catalog = catalog, .stamp = ++catalog->looks};
    struct item *dir = descend(look, cwd, true, &error);
    look->cwd = dir && dir->kind == FACT_DIR && !strcmp(dir->path, cwd) ? dir : NULL;
}

void disk_look_end(struct disk_look *look)
{
    seen_free(&look->seen);
}

static bool is_served(const struct disk_look *look, const struct item *item)
{
    const char *secret = look->catalog->secret;
    return !look->scope ||
           (!(secret && !strcmp(item->path, secret)) &&
            scope_disclosure(look->scope, item->path, &item->status) == DISCLOSE_CONTENT);
}

static bool may_read(struct disk_look *look, const struct item *item)
{
    if (is_served(look, item))
        return true;
    look->went_past_scope = true;
    return !look->keeps_to_scope;
}

static int open_item(void *item)
{
    return catalog_open(item);
}

static bool read_content(struct disk_look *look, struct item *item, struct sight *out)
{
    uint32_t id = item->id;
    struct specimen file = {&item->hash, item->path, open_item, item};
    return may_read(look, item) && catalog_hash(look->catalog, item) && item->id == id &&
           essence_of(&look->catalog->essences, &file, look->root, &out->essence);
}

static bool read_names(struct disk_look *look, struct item *item, struct sight *out)
{
    if (!may_read(look, item) || !catalog_list(look->catalog, item))
        return false;
    VEC_PUSH(look->seen.ids, item->listing_id);
    out->names = buf_span(&item->names);
    return true;
}

bool disk_look(void *looker, const char *path, unsigned uses, struct sight *out)
{
    struct disk_look *look = looker;
    *out = (struct sight){0};
    struct item *item = look->cwd ? descend(look, path, uses != PROBE_LINK, &out->error) : NULL;
    if (!item || out->error)
        return item;
    if ((item->kind == FACT_FILE && uses & PROBE_READ && !read_content(look, item, out)) ||
        (item->kind == FACT_DIR && uses & PROBE_LIST && !read_names(look, item, out)))
        return false;
    const struct stat *status = &item->status;
    out->kind = item->kind;
    out->real = item->path;
    out->target = item->target;
    out->is_executable = status->st_mode & 0111;
    /* A stamp shows nothing of a file that may be mapped for writing. */
    out->status = item->is_hashed && item->has_writer ? NULL : status;
    if (item->kind != FACT_FILE ||
        (look->keeps_to_scope && !(uses & PROBE_READ) && !is_served(look, item)))
        return true;
    out->size = (uint64_t)status->st_size;
    out->inode = fact_inode_of(status);
    out->mtime_ns = clock_nanoseconds(status->st_mtim);
    return true;
}
