#include "toolchain/inputs/file_cache.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "toolchain/cas/digest_cache.h"
#include "toolchain/fs/elf.h"
#include "toolchain/fs/open_nofollow.h"
#include "toolchain/fs/open_writers.h"
#include "toolchain/policy/access_policy.h"

/* A bigger file is digested only if that is asked for. */
#define LARGEST_HEADER MIB
#define MOST_ABSENT 8192
#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)

static uint32_t new_id(struct file_cache *cache, struct cached_path *item)
{
    VEC_PUSH(cache->by_id, item);
    return (uint32_t)cache->by_id.count;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Whether all that a task is shown of a file, its content aside, is the same. */
static bool looks_the_same(const struct stat *a, const struct stat *b)
{
    return file_is_same(a, b) && a->st_mode == b->st_mode && a->st_size == b->st_size &&
           same_time(a->st_mtim, b->st_mtim) && a->st_nlink == b->st_nlink;
}

static void rewatch(struct file_cache *cache, struct cached_path *item)
{
    int old = item->watch;
    item->watch = item->kind != FACT_DIR
                      ? -1
                      : inotify_add_watch(cache->inotify_fd, item->path,
                                          NAME_EVENTS | IN_ATTRIB | IN_CLOSE_WRITE | IN_ONLYDIR |
                                              IN_DONT_FOLLOW | IN_EXCL_UNLINK);
    struct span old_key = span_of(&old, sizeof old);
    if (old != item->watch && hashmap_get(&cache->by_watch, old_key) == item) {
        hashmap_remove(&cache->by_watch, old_key);
        inotify_rm_watch(cache->inotify_fd, old);
    }
    if (item->watch >= 0)
        hashmap_put(&cache->by_watch, span_of(&item->watch, sizeof item->watch), item);
}

struct disk_state {
    enum fact_kind kind;
    int error;
    struct stat status;
    char target[LIMIT_PATH];
};

static void look(const struct cached_path *item, struct disk_state *now)
{
    now->error = 0;
    now->status = (struct stat){0};
    if (item->parent && item->parent->kind != FACT_DIR)
        now->error = ENOENT;
    else if (!strcmp(item->path, "/proc") || !strcmp(item->path, "/sys"))
        now->error = EPERM; /* their symlinks and names tell what the user is doing */
    else if (lstat(item->path, &now->status))
        now->error = errno;
    mode_t mode = now->status.st_mode;
    ssize_t length = S_ISLNK(mode) ? readlink(item->path, now->target, LIMIT_PATH - 1) : 0;
    now->target[length > 0 ? length : 0] = '\0';
    /* Any other failure makes it opaque, so a task that needs it runs locally. */
    now->kind = now->error == ENOENT || now->error == EACCES ? FACT_ABSENT
                : S_ISDIR(mode)                              ? FACT_DIR
                : S_ISREG(mode)                              ? FACT_FILE
                : length > 0                                 ? FACT_SYMLINK
                                                             : FACT_OPAQUE;
}

static void refresh(struct file_cache *cache, struct cached_path *item, bool was_replaced);

static void renew(struct file_cache *cache, struct cached_path *item, const struct disk_state *now)
{
    if (item->id)
        VEC_PUSH(cache->changed, item);
    item->id = new_id(cache, item);
    item->kind = now->kind;
    item->error = now->error;
    item->status = now->status;
    item->attrs = now->error ? (struct file_attrs){0} : file_attrs_of(item->path, &now->status);
    item->stamped_ms = clock_ms();
    free(item->target);
    item->target = now->kind == FACT_SYMLINK ? mem_copy_text(now->target) : NULL;
    item->is_hashed = item->is_scanned = item->is_listed = false;
    item->listing_id = 0;
    free(item->content);
    item->content = NULL;
    strings_free(&item->includes);
    rewatch(cache, item);
    for (struct cached_path *child = item->first_child; child; child = child->next_sibling)
        refresh(cache, child, true);
}

/* File systems stamp changes from a coarse clock. Big files are spared the full margin where the
 * stamps are fine, since they are hashed again at every check until it has passed. A stamp that
 * has stood for the margin is old, even if a wrong clock puts it in the future. */
static bool changed_recently(const struct cached_path *item)
{
    const struct stat *status = &item->status;
    bool is_spared = (size_t)status->st_size > MIB && status->st_ctim.tv_nsec;
    int64_t age_ns = clock_read_ns(CLOCK_REALTIME) - clock_nanoseconds(status->st_ctim);
    uint32_t margin_ms = is_spared ? 100 : 2100;
    return age_ns < margin_ms * (int64_t)1000000 && clock_ms() - item->stamped_ms < margin_ms;
}

/* One read serves for the hash, the digest and, if the file is tiny, all later uses. */
static bool hash_small_file(struct file_cache *cache, struct cached_path *item, int fd,
                            struct hash *hash)
{
    struct buf bytes = {0};
    size_t size = (size_t)item->status.st_size;
    bool was_read = read(fd, buf_reserve(&bytes, size + 1), size + 1) == (ssize_t)size;
    struct span content = span_of(bytes.data, was_read ? size : 0);
    *hash = hash_bytes(content);
    item->is_program = elf_starts_program(content);
    if (was_read && cache->digest_root[0] && !item->is_program)
        input_digests_learn(&cache->digests, hash, content, cache->digest_root);
    if (was_read && !item->is_hashed && size && size <= LIMIT_INLINE)
        item->content = mem_copy_bytes((const char *)content.data, size);
    buf_free(&bytes);
    return was_read;
}

static bool hash_content(struct file_cache *cache, struct cached_path *item, int fd,
                         struct hash *hash)
{
    if ((size_t)item->status.st_size <= LARGEST_HEADER && hash_small_file(cache, item, fd, hash))
        return true;
    item->is_program = elf_is_program(fd);
    if (cache->cas_dir && access_is_system_path(item->path) && !item->has_writer)
        return digest_cache_hash(cache->cas_dir, fd, hash);
    return !hash_file(fd, hash, NULL);
}

static bool read_hash(struct file_cache *cache, struct cached_path *item, struct hash *hash)
{
    int fd = file_cache_open(item);
    if (fd < 0)
        return false;
    /* Packages replace their files whole. */
    bool may_be_mapped = !access_is_system_path(item->path) || item->status.st_uid;
    item->has_writer = may_be_mapped && open_writers_possible(fd, &item->status);
    item->is_in_memory = may_be_mapped && open_writers_keep_times(fd);
    item->is_racy = item->has_writer || changed_recently(item);
    bool was_read = hash_content(cache, item, fd, hash);
    close(fd);
    return was_read;
}

static bool has_new_writer(const struct cached_path *item)
{
    int fd = item->is_in_memory ? file_cache_open(item) : -1;
    bool has_writer = fd >= 0 && open_writers_possible(fd, &item->status);
    file_close(fd);
    return has_writer;
}

static bool keeps_attrs(const struct cached_path *item, const struct stat *status)
{
    if (same_time(item->status.st_ctim, status->st_ctim))
        return true;
    struct file_attrs attrs = file_attrs_of(item->path, status);
    return file_attrs_equal(&attrs, &item->attrs);
}

static bool file_still_holds(struct file_cache *cache, struct cached_path *item,
                             const struct stat *status)
{
    if (!looks_the_same(&item->status, status))
        return false;
    bool was_touched = !same_time(item->status.st_ctim, status->st_ctim);
    item->status = *status;
    if (was_touched)
        item->stamped_ms = clock_ms();
    if (!item->is_hashed || !(was_touched || item->is_racy || has_new_writer(item)))
        return true;
    struct hash hash;
    return read_hash(cache, item, &hash) && hash_equal(&hash, &item->hash);
}

static bool still_holds(struct file_cache *cache, struct cached_path *item,
                        const struct disk_state *now)
{
    if (item->kind != now->kind || item->error != now->error || !keeps_attrs(item, &now->status))
        return false;
    if (item->kind == FACT_FILE)
        return file_still_holds(cache, item, &now->status);
    if (item->kind == FACT_SYMLINK && (strcmp(item->target, now->target) != 0 ||
                                       !same_time(item->status.st_mtim, now->status.st_mtim)))
        return false;
    if (item->kind != FACT_SYMLINK &&
        (!file_is_same(&item->status, &now->status) || item->status.st_mode != now->status.st_mode))
        return false;
    item->status = now->status;
    return true;
}

/* A directory made anew can get its old inode number, hence `was_replaced`. */
static void refresh(struct file_cache *cache, struct cached_path *item, bool was_replaced)
{
    /* Too big for a recursion; renew has used it before it recurses. */
    static struct disk_state now;
    look(item, &now);
    if ((was_replaced && item->kind == FACT_DIR) || !still_holds(cache, item, &now))
        renew(cache, item, &now);
}

void file_cache_refresh(struct file_cache *cache, struct cached_path *item)
{
    refresh(cache, item, false);
}

void file_cache_check(struct file_cache *cache, struct cached_path *item, struct disk_check check)
{
    if (item->checked_us > check.since_us)
        return;
    file_cache_refresh(cache, item);
    item->checked_us = check.began_us;
}

bool file_cache_check_absent(struct file_cache *cache, const char *path, struct disk_check check)
{
    struct stat status;
    uint64_t *checked_us = hashmap_get(&cache->absent_us, span_of_text(path));
    if (checked_us && *checked_us > check.since_us)
        return true;
    bool is_absent = lstat(path, &status) && errno == ENOENT;
    /* A new name clears the table, but for a volatile one. */
    if (!checked_us && cache->absent_us.count < MOST_ABSENT &&
        !fact_name_is_volatile(path_name(path)))
        hashmap_put(&cache->absent_us, span_of_text(path),
                    checked_us = mem_new(sizeof *checked_us));
    if (checked_us)
        *checked_us = is_absent ? check.began_us : 0;
    return is_absent;
}

static struct cached_path *add_item(struct file_cache *cache, struct cached_path *parent,
                                    const char *path)
{
    size_t size = strlen(path) + 1;
    struct cached_path *item = mem_new(sizeof *item + size);
    memcpy(item->path, path, size);
    item->index = (uint32_t)cache->items.count;
    item->watch = -1;
    item->parent = parent;
    if (parent) {
        item->next_sibling = parent->first_child;
        parent->first_child = item;
    }
    VEC_PUSH(cache->items, item);
    hashmap_put(&cache->by_path, span_of_text(path), item);
    file_cache_refresh(cache, item);
    return item;
}

struct file_cache *file_cache_new(void)
{
    struct file_cache *cache = mem_new(sizeof *cache);
    cache->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    cache->root = add_item(cache, NULL, "/");
    return cache;
}

void file_cache_free(struct file_cache *cache)
{
    for (size_t i = 0; i < cache->items.count; i++) {
        struct cached_path *item = cache->items.items[i];
        free(item->target);
        strings_free(&item->includes);
        buf_free(&item->names);
        hashmap_free(&item->name_index, NULL);
        free(item->content);
        free(item);
    }
    file_close(cache->inotify_fd);
    input_digests_free(&cache->digests);
    hashmap_free(&cache->by_path, NULL);
    hashmap_free(&cache->by_watch, NULL);
    hashmap_free(&cache->absent_us, free);
    free(cache->items.items);
    free(cache->by_id.items);
    free(cache->changed.items);
    free(cache);
}

bool file_cache_is_full(const struct file_cache *cache)
{
    return cache->by_id.count >= LIMIT_FACTS || cache->changed.count >= LIMIT_FACTS;
}

static bool child_path(const struct cached_path *dir, const char *name, char path[LIMIT_PATH])
{
    size_t length = dir->parent ? strlen(dir->path) : 0;
    if (length + 2 >= LIMIT_PATH)
        return false;
    memcpy(path, dir->path, length);
    path[length] = '/';
    return text_copy(path + length + 1, LIMIT_PATH - length - 1, name);
}

struct cached_path *file_cache_child(struct file_cache *cache, struct cached_path *dir,
                                     const char *name)
{
    char path[LIMIT_PATH];
    if (!child_path(dir, name, path))
        return NULL;
    struct cached_path *item = hashmap_get(&cache->by_path, span_of_text(path));
    return item || file_cache_is_full(cache) ? item : add_item(cache, dir, path);
}

struct cached_path *file_cache_walk(struct file_cache *cache, struct cached_path *from,
                                    const char *path, struct file_cache_walk *walk)
{
    struct path_iter iter;
    struct cached_path *at = path[0] == '/' ? cache->root : from;
    path_iter_start(&iter, path);
    while (at && (at->kind == FACT_DIR || walk->passes_missing) && path_iter_next(&iter)) {
        struct cached_path *dir = at;
        if (!strcmp(iter.name, "..")) {
            at = dir->parent ? dir->parent : dir;
            continue;
        }
        at = walk->step ? walk->step(walk->context, dir, &iter)
                        : file_cache_child(cache, dir, iter.name);
        if (at && at->kind == FACT_SYMLINK && (walk->follow || iter.needs_dir)) {
            path_iter_follow(&iter, at->target);
            at = at->target[0] == '/' ? cache->root : dir;
        }
    }
    if (!at || iter.error)
        return NULL;
    bool lacks_dir = at->kind != FACT_DIR && iter.needs_dir;
    walk->error = at->kind == FACT_ABSENT ? at->error : lacks_dir ? ENOTDIR : 0;
    return at;
}

struct cached_path *file_cache_find(struct file_cache *cache, const char *path)
{
    struct file_cache_walk walk = {.follow = true, .passes_missing = true};
    return file_cache_walk(cache, cache->root, path, &walk);
}

struct cached_path *file_cache_by_id(const struct file_cache *cache, uint64_t id)
{
    struct cached_path *item = id && id <= cache->by_id.count ? cache->by_id.items[id - 1] : NULL;
    return item && (item->id == id || item->listing_id == id) ? item : NULL;
}

static void outdate_listing(struct file_cache *cache, struct cached_path *dir)
{
    if (dir->listing_id)
        VEC_PUSH(cache->changed, dir);
    dir->listing_id = 0;
}

static void notice_name(struct file_cache *cache, struct cached_path *dir, const char *name)
{
    struct cached_path *item = file_cache_child(cache, dir, name);
    if (item)
        VEC_PUSH(cache->changed, item);
}

void file_cache_notice(struct file_cache *cache, const char *path)
{
    char *parent = path_parent(path);
    struct cached_path *dir = hashmap_get(&cache->by_path, span_of_text(parent));
    if (dir && path[1])
        notice_name(cache, dir, path_name(path));
    free(parent);
}

/* A new hard link is never closed. */
static void note_writing(struct file_cache *cache, struct cached_path *item, uint32_t event)
{
    bool was_being_written = item->is_being_written;
    item->is_being_written =
        event & IN_CREATE && item->kind == FACT_FILE && item->status.st_nlink == 1;
    if (was_being_written)
        VEC_PUSH(cache->changed, item);
}

static void take_event(struct file_cache *cache, const struct inotify_event *event)
{
    char path[LIMIT_PATH];
    if (event->mask & IN_Q_OVERFLOW)
        file_cache_sweep(cache);
    if (event->mask & (IN_CREATE | IN_MOVED_TO | IN_Q_OVERFLOW) &&
        !(event->len && fact_name_is_volatile(event->name)))
        hashmap_free(&cache->absent_us, free);
    struct cached_path *dir = hashmap_get(&cache->by_watch, span_of(&event->wd, sizeof event->wd));
    if (!dir || !event->len || !child_path(dir, event->name, path))
        return;
    struct cached_path *item = hashmap_get(&cache->by_path, span_of_text(path));
    /* A writer may have come and gone unseen. */
    if (item && event->mask & IN_CLOSE_WRITE)
        item->is_racy = true;
    if (item)
        refresh(cache, item, event->mask & NAME_EVENTS);
    /* A listing carries its directory's time. */
    if (item && event->mask & IN_ATTRIB)
        outdate_listing(cache, item);
    if (event->mask & NAME_EVENTS)
        outdate_listing(cache, dir);
    if (event->mask & (IN_CREATE | IN_MOVED_TO) && dir->is_listed &&
        !fact_name_is_volatile(event->name))
        notice_name(cache, dir, event->name);
    if (!(event->mask & IN_ATTRIB) && (item = hashmap_get(&cache->by_path, span_of_text(path))))
        note_writing(cache, item, event->mask);
}

void file_cache_catch_up(struct file_cache *cache)
{
    _Alignas(struct inotify_event) char events[16 * KIB];
    ssize_t size = sizeof events;
    /* A short read has emptied the queue; a busy disk must not hold the node here. */
    for (int round = 0; round < 256 && (size_t)size > sizeof events / 2; round++) {
        if ((size = read(cache->inotify_fd, events, sizeof events)) <= 0)
            return;
        for (size_t at = 0; at < (size_t)size;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);
            take_event(cache, event);
            at += sizeof *event + event->len;
        }
    }
}

void file_cache_sweep(struct file_cache *cache)
{
    for (size_t i = 0; i < cache->items.count; i++) {
        struct cached_path *item = cache->items.items[i];
        file_cache_refresh(cache, item);
        if (item->is_listed && !same_time(item->listed_ctime, item->status.st_ctim)) {
            item->is_listed = false;
            item->listing_id = 0;
            item->era++;
            rewatch(cache, item);
            VEC_PUSH(cache->changed, item);
        }
    }
}

int file_cache_open(const struct cached_path *item)
{
    struct stat status;
    int fd = open_nofollow(AT_FDCWD, item->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && (fstat(fd, &status) || !looks_the_same(&status, &item->status))) {
        close(fd);
        return -1;
    }
    return fd;
}

bool file_cache_read(const struct cached_path *item, size_t most, struct buf *out)
{
    if (item->content && (size_t)item->status.st_size <= most) {
        buf_append(out, item->content, (size_t)item->status.st_size);
        return true;
    }
    int fd = file_cache_open(item);
    bool was_read = fd >= 0 && !file_read_fd(fd, most, out, NULL);
    file_close(fd);
    return was_read;
}

bool file_cache_hash(struct file_cache *cache, struct cached_path *item)
{
    if (!item->is_hashed)
        file_cache_refresh(cache, item);
    if (!item->is_hashed && item->kind == FACT_FILE && (size_t)item->status.st_size <= LIMIT_FILE)
        item->is_hashed = read_hash(cache, item, &item->hash);
    return item->is_hashed;
}

static int open_item(void *item)
{
    return file_cache_open(item);
}

bool file_cache_digest(struct file_cache *cache, struct cached_path *item, const char *root,
                       struct input_digest *out)
{
    uint32_t id = item->id;
    struct input_file file = {&item->hash, item->path, open_item, item};
    text_copy(cache->digest_root, sizeof cache->digest_root, root ? root : "/");
    if (!file_cache_hash(cache, item) || item->id != id)
        return false;
    return input_digest_of(&cache->digests, &file, root, out);
}

static bool read_names(int fd, struct buf *names)
{
    _Alignas(struct dirent64) char records[32 * KIB];
    ssize_t size;
    while (names->size <= LIMIT_LISTING && (size = getdents64(fd, records, sizeof records)) >= 0) {
        if (!size)
            return true;
        for (size_t at = 0; at < (size_t)size;) {
            const struct dirent64 *record = (const struct dirent64 *)(records + at);
            const char *name = records + at + offsetof(struct dirent64, d_name);
            buf_append(names, &record->d_type, 1);
            buf_append(names, name, strlen(name) + 1);
            at += record->d_reclen;
        }
    }
    return false;
}

bool file_cache_list(struct file_cache *cache, struct cached_path *dir)
{
    struct buf names = {0};
    int fd = open_nofollow(AT_FDCWD, dir->path, O_RDONLY | O_DIRECTORY);
    struct stat status;
    bool was_read = fd >= 0 && !fstat(fd, &status) && read_names(fd, &names);
    file_close(fd);
    if (!was_read || !span_equal(buf_span(&names), buf_span(&dir->names)))
        outdate_listing(cache, dir);
    if (!was_read) {
        buf_free(&names);
        return false;
    }
    buf_free(&dir->names);
    hashmap_free(&dir->name_index, NULL);
    dir->names = names;
    dir->is_listed = true;
    if (file_is_same(&dir->status, &status) && dir->status.st_mode == status.st_mode)
        dir->status = status;
    dir->listed_ctime = status.st_ctim;
    if (!dir->listing_id)
        dir->listing_id = new_id(cache, dir);
    return true;
}
