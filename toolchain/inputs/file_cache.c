#include "toolchain/inputs/file_cache.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/cas/digest_cache.h"
#include "toolchain/fs/elf.h"
#include "toolchain/fs/open_nofollow.h"
#include "toolchain/fs/open_writers.h"
#include "toolchain/fs/path_iter.h"
#include "toolchain/policy/access_policy.h"

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)

static uint32_t new_id(struct catalog *catalog, struct item *item)
{
    VEC_PUSH(catalog->by_id, item);
    return (uint32_t)catalog->by_id.count;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether all that a task is shown of a file, its content aside, is the same. */
static bool looks_the_same(const struct stat *a, const struct stat *b)
{
    return same_inode(a, b) && a->st_mode == b->st_mode && a->st_size == b->st_size &&
           same_time(a->st_mtim, b->st_mtim) && a->st_nlink == b->st_nlink;
}

static void rewatch(struct catalog *catalog, struct item *item)
{
    int old = item->watch;
    item->watch = item->kind != FACT_DIR
                      ? -1
                      : inotify_add_watch(catalog->inotify_fd, item->path,
                                          NAME_EVENTS | IN_ATTRIB | IN_CLOSE_WRITE | IN_ONLYDIR |
                                              IN_DONT_FOLLOW | IN_EXCL_UNLINK);
    struct span old_key = span_of(&old, sizeof old);
    if (old != item->watch && table_get(&catalog->by_watch, old_key) == item) {
        table_remove(&catalog->by_watch, old_key);
        inotify_rm_watch(catalog->inotify_fd, old);
    }
    if (item->watch >= 0)
        table_put(&catalog->by_watch, span_of(&item->watch, sizeof item->watch), item);
}

struct sighting {
    enum fact_kind kind;
    int error;
    struct stat status;
    char target[LIMIT_PATH];
};

static void look(const struct item *item, struct sighting *seen)
{
    seen->error = 0;
    seen->status = (struct stat){0};
    if (item->parent && item->parent->kind != FACT_DIR)
        seen->error = ENOENT;
    else if (!strcmp(item->path, "/proc") || !strcmp(item->path, "/sys"))
        seen->error = EPERM; /* their links and names tell what the user is doing */
    else if (lstat(item->path, &seen->status))
        seen->error = errno;
    mode_t mode = seen->status.st_mode;
    ssize_t length = S_ISLNK(mode) ? readlink(item->path, seen->target, LIMIT_PATH - 1) : 0;
    seen->target[length > 0 ? length : 0] = '\0';
    /* Any other failure makes it opaque, which sends a task that needs it home. */
    seen->kind = seen->error == ENOENT || seen->error == EACCES ? FACT_ABSENT
                 : S_ISDIR(mode)                                ? FACT_DIR
                 : S_ISREG(mode)                                ? FACT_FILE
                 : length > 0                                   ? FACT_LINK
                                                                : FACT_OPAQUE;
}

static void refresh(struct catalog *catalog, struct item *item, bool was_replaced);

static void renew(struct catalog *catalog, struct item *item, const struct sighting *seen)
{
    if (item->id)
        VEC_PUSH(catalog->journal, item);
    item->id = new_id(catalog, item);
    item->kind = seen->kind;
    item->error = seen->error;
    item->status = seen->status;
    item->traits = seen->error ? (struct traits){0} : traits_of(item->path, &seen->status);
    item->stamped_ms = clock_ms();
    free(item->target);
    item->target = seen->kind == FACT_LINK ? mem_copy_text(seen->target) : NULL;
    item->is_hashed = item->is_scanned = item->is_listed = false;
    item->listing_id = 0;
    strings_free(&item->includes);
    rewatch(catalog, item);
    for (struct item *child = item->first_child; child; child = child->next_sibling)
        refresh(catalog, child, true);
}

/* File systems stamp changes from a coarse clock. Big files are spared the full margin where the
 * stamps are fine, since they are hashed again at every check until it has passed. A stamp that
 * has stood for the margin is old, even if a wrong clock puts it in the future. */
static bool changed_recently(const struct item *item)
{
    const struct stat *status = &item->status;
    bool is_spared = (size_t)status->st_size > MIB && status->st_ctim.tv_nsec;
    int64_t age_ns = clock_read_ns(CLOCK_REALTIME) - clock_nanoseconds(status->st_ctim);
    uint32_t margin_ms = is_spared ? 100 : 2100;
    return age_ns < margin_ms * (int64_t)1000000 && clock_ms() - item->stamped_ms < margin_ms;
}

static bool read_hash(const struct catalog *catalog, struct item *item, struct hash *hash)
{
    int fd = catalog_open(item);
    if (fd < 0)
        return false;
    bool is_system = scope_is_system_path(item->path);
    /* Packages replace their files whole. */
    bool may_be_mapped = !is_system || item->status.st_uid;
    item->has_writer = may_be_mapped && writers_may_be_unseen(fd, &item->status);
    item->is_in_memory = may_be_mapped && writers_leave_no_stamp(fd);
    item->is_racy = item->has_writer || changed_recently(item);
    item->is_program = elf_is_program(fd);
    bool was_read = catalog->store && is_system && !item->has_writer
                        ? receipt_hash(catalog->store, fd, hash)
                        : !hash_file(fd, hash, NULL);
    close(fd);
    return was_read;
}

static bool has_new_writer(const struct item *item)
{
    int fd = item->is_in_memory ? catalog_open(item) : -1;
    if (fd < 0)
        return false;
    bool has_writer = writers_may_be_unseen(fd, &item->status);
    close(fd);
    return has_writer;
}

static bool keeps_traits(const struct item *item, const struct stat *status)
{
    if (same_time(item->status.st_ctim, status->st_ctim))
        return true;
    struct traits traits = traits_of(item->path, status);
    return traits_equal(&traits, &item->traits);
}

static bool file_still_holds(const struct catalog *catalog, struct item *item,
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
    return read_hash(catalog, item, &hash) && hash_equal(&hash, &item->hash);
}

static bool still_holds(const struct catalog *catalog, struct item *item,
                        const struct sighting *seen)
{
    if (item->kind != seen->kind || item->error != seen->error ||
        !keeps_traits(item, &seen->status))
        return false;
    if (item->kind == FACT_FILE)
        return file_still_holds(catalog, item, &seen->status);
    if (item->kind == FACT_LINK && (strcmp(item->target, seen->target) != 0 ||
                                    !same_time(item->status.st_mtim, seen->status.st_mtim)))
        return false;
    if (item->kind != FACT_LINK &&
        (!same_inode(&item->status, &seen->status) || item->status.st_mode != seen->status.st_mode))
        return false;
    item->status = seen->status;
    return true;
}

/* A directory made anew can get its old inode number, hence `was_replaced`. */
static void refresh(struct catalog *catalog, struct item *item, bool was_replaced)
{
    static struct sighting seen; /* too big for a recursion; renew has used it before it recurses */
    look(item, &seen);

    if ((was_replaced && item->kind == FACT_DIR) || !still_holds(catalog, item, &seen))
        renew(catalog, item, &seen);
}

void catalog_refresh(struct catalog *catalog, struct item *item)
{
    refresh(catalog, item, false);
}

static struct item *add_item(struct catalog *catalog, struct item *parent, const char *path)
{
    size_t size = strlen(path) + 1;
    struct item *item = mem_new(sizeof *item + size);
    memcpy(item->path, path, size);
    item->index = (uint32_t)catalog->items.count;
    item->watch = -1;
    item->parent = parent;
    if (parent) {
        item->next_sibling = parent->first_child;
        parent->first_child = item;
    }
    VEC_PUSH(catalog->items, item);
    table_put(&catalog->by_path, span_of_text(path), item);
    catalog_refresh(catalog, item);
    return item;
}

struct catalog *catalog_new(void)
{
    struct catalog *catalog = mem_new(sizeof *catalog);
    catalog->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    catalog->root = add_item(catalog, NULL, "/");
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->items.count; i++) {
        struct item *item = catalog->items.items[i];
        free(item->target);
        strings_free(&item->includes);
        buf_free(&item->names);
        free(item);
    }
    if (catalog->inotify_fd >= 0)
        close(catalog->inotify_fd);
    essences_free(&catalog->essences);
    table_free(&catalog->by_path, NULL);
    table_free(&catalog->by_watch, NULL);
    free(catalog->items.items);
    free(catalog->by_id.items);
    free(catalog->journal.items);
    free(catalog);
}

bool catalog_is_full(const struct catalog *catalog)
{
    return catalog->by_id.count >= LIMIT_FACTS || catalog->journal.count >= LIMIT_FACTS;
}

static bool child_path(const struct item *dir, const char *name, char path[LIMIT_PATH])
{
    size_t length = dir->parent ? strlen(dir->path) : 0;
    if (length + 2 >= LIMIT_PATH)
        return false;
    memcpy(path, dir->path, length);
    path[length] = '/';
    return text_copy(path + length + 1, LIMIT_PATH - length - 1, name);
}

struct item *catalog_child(struct catalog *catalog, struct item *dir, const char *name)
{
    char path[LIMIT_PATH];
    if (!child_path(dir, name, path))
        return NULL;
    struct item *item = table_get(&catalog->by_path, span_of_text(path));
    return item || catalog_is_full(catalog) ? item : add_item(catalog, dir, path);
}

struct item *catalog_find(struct catalog *catalog, const char *path)
{
    struct walk walk;
    struct item *at = catalog->root;
    walk_start(&walk, path);
    while (at && walk_next(&walk)) {
        struct item *dir = at;
        if (!strcmp(walk.name, ".."))
            at = dir->parent ? dir->parent : dir;
        else if ((at = catalog_child(catalog, dir, walk.name)) && at->kind == FACT_LINK)
            at = !walk_follow(&walk, at->target) ? NULL
                 : at->target[0] == '/'          ? catalog->root
                                                 : dir;
    }
    return walk.error ? NULL : at;
}

struct item *catalog_by_id(const struct catalog *catalog, uint64_t id)
{
    struct item *item = id && id <= catalog->by_id.count ? catalog->by_id.items[id - 1] : NULL;
    return item && (item->id == id || item->listing_id == id) ? item : NULL;
}

static void outdate_listing(struct catalog *catalog, struct item *dir)
{
    if (dir->listing_id)
        VEC_PUSH(catalog->journal, dir);
    dir->listing_id = 0;
}

static void notice_name(struct catalog *catalog, struct item *dir, const char *name)
{
    struct item *item = catalog_child(catalog, dir, name);
    if (item)
        VEC_PUSH(catalog->journal, item);
}

void catalog_notice(struct catalog *catalog, const char *path)
{
    char *parent = path_parent(path);
    struct item *dir = table_get(&catalog->by_path, span_of_text(parent));
    if (dir && path[1])
        notice_name(catalog, dir, path_name(path));
    free(parent);
}

/* A new hard link is never closed. */
static void note_writing(struct catalog *catalog, struct item *item, uint32_t event)
{
    bool was_being_written = item->is_being_written;
    item->is_being_written =
        event & IN_CREATE && item->kind == FACT_FILE && item->status.st_nlink == 1;
    if (was_being_written)
        VEC_PUSH(catalog->journal, item);
}

static void take_event(struct catalog *catalog, const struct inotify_event *event)
{
    char path[LIMIT_PATH];
    if (event->mask & IN_Q_OVERFLOW)
        catalog_sweep(catalog);
    struct item *dir = table_get(&catalog->by_watch, span_of(&event->wd, sizeof event->wd));
    if (!dir || !event->len || !child_path(dir, event->name, path))
        return;
    struct item *item = table_get(&catalog->by_path, span_of_text(path));
    /* A writer may have come and gone unseen. */
    if (item && event->mask & IN_CLOSE_WRITE)
        item->is_racy = true;
    if (item)
        refresh(catalog, item, event->mask & NAME_EVENTS);
    /* A listing carries its directory's time. */
    if (item && event->mask & IN_ATTRIB)
        outdate_listing(catalog, item);
    if (event->mask & NAME_EVENTS)
        outdate_listing(catalog, dir);
    if (event->mask & (IN_CREATE | IN_MOVED_TO) && dir->is_listed &&
        !fact_name_is_volatile(event->name))
        notice_name(catalog, dir, event->name);
    if (!(event->mask & IN_ATTRIB) && (item = table_get(&catalog->by_path, span_of_text(path))))
        note_writing(catalog, item, event->mask);
}

void catalog_catch_up(struct catalog *catalog)
{
    _Alignas(struct inotify_event) char events[16 * KIB];
    ssize_t size = sizeof events;
    /* A short read has emptied the queue; a busy disk must not hold the node here. */
    for (int round = 0; round < 256 && (size_t)size > sizeof events / 2; round++) {
        if ((size = read(catalog->inotify_fd, events, sizeof events)) <= 0)
            return;
        for (size_t at = 0; at < (size_t)size;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);
            take_event(catalog, event);
            at += sizeof *event + event->len;
        }
    }
}

void catalog_sweep(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->items.count; i++) {
        struct item *item = catalog->items.items[i];
        catalog_refresh(catalog, item);
        if (item->is_listed && !same_time(item->listed_ctime, item->status.st_ctim)) {
            item->is_listed = false;
            item->listing_id = 0;
            item->era++;
            rewatch(catalog, item);
            VEC_PUSH(catalog->journal, item);
        }
    }
}

int catalog_open(const struct item *item)
{
    struct stat status;
    int fd = open_without_links(AT_FDCWD, item->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0 && (fstat(fd, &status) || !looks_the_same(&status, &item->status))) {
        close(fd);
        return -1;
    }
    return fd;
}

bool catalog_read(const struct item *item, size_t most, struct buf *out)
{
    int fd = catalog_open(item);
    if (fd < 0)
        return false;
    bool was_read = !file_read_fd(fd, most, out, NULL);
    close(fd);
    return was_read;
}

bool catalog_hash(struct catalog *catalog, struct item *item)
{
    if (!item->is_hashed)
        catalog_refresh(catalog, item);
    if (!item->is_hashed && item->kind == FACT_FILE && (size_t)item->status.st_size <= LIMIT_FILE)
        item->is_hashed = read_hash(catalog, item, &item->hash);
    return item->is_hashed;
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

bool catalog_list(struct catalog *catalog, struct item *dir)
{
    struct buf names = {0};
    int fd = open_without_links(AT_FDCWD, dir->path, O_RDONLY | O_DIRECTORY);
    struct stat status;
    bool was_read = fd >= 0 && !fstat(fd, &status) && read_names(fd, &names);
    if (fd >= 0)
        close(fd);
    if (!was_read || !span_equal(buf_span(&names), buf_span(&dir->names)))
        outdate_listing(catalog, dir);
    if (!was_read) {
        buf_free(&names);
        return false;
    }
    buf_free(&dir->names);
    dir->names = names;
    dir->is_listed = true;
    if (same_inode(&dir->status, &status) && dir->status.st_mode == status.st_mode)
        dir->status = status;
    dir->listed_ctime = status.st_ctim;
    if (!dir->listing_id)
        dir->listing_id = new_id(catalog, dir);
    return true;
}
