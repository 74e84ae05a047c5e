/* The origin's record of the paths that lenders have been told about, and of how they changed.
 * inotify lets it correct lenders before they run with an old file, but nothing relies on that:
 * a result is accepted only after each of its items has been refreshed from the disk. */
#pragma once

#include <sys/stat.h>

#include "base/hashmap.h"
#include "base/limits.h"
#include "toolchain/fs/path_iter.h"
#include "toolchain/inputs/fact.h"
#include "toolchain/inputs/input_digest.h"

/* A check of many paths, by clock_us. A plain compile reads each file at some time while it runs,
 * so what another check has found since the command began is as good as a new look. In a parallel
 * build that spares most of them. */
struct disk_check {
    uint64_t began_us;
    uint64_t since_us; /* earlier checks count if they began after this */
};

#define CHECK_AFRESH UINT64_MAX

/* Lives as long as the file cache. */
struct cached_path {
    struct cached_path *parent, *first_child, *next_sibling;
    uint32_t index; /* dense, for arrays beside the file cache */
    uint32_t id;    /* of the present state */
    enum fact_kind kind;
    int error;
    struct stat status;
    struct file_attrs attrs;
    uint64_t stamped_ms; /* when that change time was first seen, by the monotonic clock */
    char *target;
    bool is_being_written; /* it has been created, and not closed yet */
    uint64_t checked_us;   /* see file_cache_check */
    uint32_t looked_at;    /* the last of the file cache's `looks` that refreshed it */

    bool is_hashed;
    bool is_racy; /* it may have changed since it was hashed, without its timestamps showing it */
    bool has_writer;   /* that is because somebody may have it mapped for writing */
    bool is_in_memory; /* on tmpfs, where such a writer may come at any time */
    bool is_program;   /* an ELF executable or shared library; known once hashed */
    struct hash hash;
    char *content; /* what was hashed, if it is no more than LIMIT_INLINE; else NULL */
    bool is_scanned;
    struct strings includes; /* see include_scan.h */

    int watch;
    struct buf names;
    struct hashmap name_index;
    bool is_listed;      /* `names` has been read, though it may be old */
    uint32_t listing_id; /* 0 while `names` is out of date */
    uint32_t era; /* moves on when names may have appeared without entering the list of changes */
    struct timespec listed_ctime;

    char path[];
};

struct file_cache {
    struct cached_path *root;
    struct hashmap by_path, by_watch;
    struct hashmap absent_us; /* as checked_us, for paths that have no item */
    VEC(struct cached_path *) items, by_id;
    VEC(struct cached_path *) changed; /* items that changed or appeared, oldest first */
    int inotify_fd;
    uint32_t looks; /* see fs_view_disk.h */
    struct input_digests digests;
    char digest_root[LIMIT_PATH]; /* of the last file_cache_digest; empty if there was none */
    const char *secret;           /* a file that no policy can disclose, or NULL; borrowed */
    const char *cas_dir; /* for the cached digests of big system files, or NULL; borrowed */
};

struct file_cache_walk {
    bool follow;         /* a symlink at the end */
    bool passes_missing; /* go on below what is no directory: all is absent there */
    /* Takes the place of file_cache_child for iter->name, to refresh or record each step. May be
     * NULL, and may end the walk by returning NULL. */
    struct cached_path *(*step)(void *context, struct cached_path *dir,
                                const struct path_iter *iter);
    void *context;
    int error; /* set by the walk: what looking the path up gives, or 0 */
};

struct file_cache *file_cache_new(void);
void file_cache_free(struct file_cache *cache);
/* Once it is full, start again with a new one. */
bool file_cache_is_full(const struct file_cache *cache);

/* Looks at the disk only if the item is new. NULL if the path is too long or the file cache
 * full. */
struct cached_path *file_cache_child(struct file_cache *cache, struct cached_path *dir,
                                     const char *name);
/* Follows a path as the kernel would, from `from` unless it is absolute. Returns where that ended,
 * which walk->error tells from where it was going; or NULL if it cannot tell. */
struct cached_path *file_cache_walk(struct file_cache *cache, struct cached_path *from,
                                    const char *path, struct file_cache_walk *walk);
/* Follows an absolute path to its very end, if need be through directories that are missing. */
struct cached_path *file_cache_find(struct file_cache *cache, const char *path);
/* The item whose state or listing has this id now, or NULL. */
struct cached_path *file_cache_by_id(const struct file_cache *cache, uint64_t id);

/* Brings the item in line with the disk. If a task could tell the difference, its id changes. */
void file_cache_refresh(struct file_cache *cache, struct cached_path *item);
/* The same, unless an earlier check counts. */
void file_cache_check(struct file_cache *cache, struct cached_path *item, struct disk_check check);
bool file_cache_check_absent(struct file_cache *cache, const char *path, struct disk_check check);
/* Records that something may have appeared at this clean path. */
void file_cache_notice(struct file_cache *cache, const char *path);
/* Takes in what inotify has reported. */
void file_cache_catch_up(struct file_cache *cache);
/* Refreshes everything, for when changes have been missed. */
void file_cache_sweep(struct file_cache *cache);

/* A descriptor for the very file that the item describes, or -1. */
int file_cache_open(const struct cached_path *item);
/* Reads that file. False if it cannot, or the file has more than `most` bytes. */
bool file_cache_read(const struct cached_path *item, size_t most, struct buf *out);
bool file_cache_hash(struct file_cache *cache, struct cached_path *item);
/* Hashes the file too. Fails if it is no longer in the state that the item had. From the first call
 * on, whatever is hashed is digested as well, which spares reading it again. */
bool file_cache_digest(struct file_cache *cache, struct cached_path *item, const char *root,
                       struct input_digest *out);
/* Reads the directory afresh. Its listing id changes if the names did. */
bool file_cache_list(struct file_cache *cache, struct cached_path *dir);
