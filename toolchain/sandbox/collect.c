#include "toolchain/sandbox/collect.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "toolchain/outcome.h"
#include "toolchain/sandbox/changes.h"
#include "toolchain/sandbox/folders.h"
#include "toolchain/sandbox/place.h"

struct collection {
    struct sandbox *sandbox;
    struct outcome outcome;
    VEC(struct buf) blocks; /* what the outcome's spans borrow */
    size_t room;
};

static int pack(struct collection *collection, int fd, off_t from, const char *what,
                struct span *out)
{
    struct buf block = {0};
    struct stat status;
    bool was_read = !fstat(fd, &status) && (size_t)status.st_size <= collection->room &&
                    lseek(fd, from, SEEK_SET) == from;
    if (was_read && status.st_size > from) {
        size_t size = (size_t)(status.st_size - from);
        collection->room -= size;
        was_read = !compress_fd(fd, size, COMPRESS_FAST, &block, NULL);
        VEC_PUSH(collection->blocks, block);
    }
    *out = buf_span(&block);
    return was_read ? 0 : run_unfit(collection->sandbox, "%s is too large to send home", what);
}

static int pack_file(struct collection *collection, const struct touch *touch,
                     struct change *change)
{
    int fd = place_open(collection->sandbox, touch->entry, O_RDONLY | O_NONBLOCK);
    int status = pack(collection, fd, change->kind == CHANGE_APPEND ? touch->status.st_size : 0,
                      touch->entry->path, &change->content);
    if (fd >= 0)
        close(fd);
    return status;
}

static int pack_link(struct collection *collection, const struct entry *entry, struct span *out)
{
    char target[LIMIT_PATH];
    struct buf block = {0};
    int fd = place_open(collection->sandbox, entry, O_PATH | O_NOFOLLOW);
    ssize_t size = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof target);
    if (fd >= 0)
        close(fd);
    if (size <= 0)
        return run_unfit(collection->sandbox, "the link %s cannot be read", entry->path);
    compress_block(span_of(target, (size_t)size), COMPRESS_FAST, &block);
    VEC_PUSH(collection->blocks, block);
    *out = buf_span(&block);
    return 0;
}

static void add(struct collection *collection, const struct entry *entry, struct change change)
{
    change.path = mem_copy_text(entry->path);
    VEC_PUSH(collection->outcome.changes, change);
}

/* A time from the lender's clock means nothing at home but for its order. */
static void set_time(const struct run *run, int64_t mtime_ns, struct change *change)
{
    bool is_own = mtime_ns >= run->started_ns && mtime_ns <= clock_read_ns(CLOCK_REALTIME);
    for (size_t i = 0; is_own && i < run->late_times.count; i++)
        is_own = run->late_times.items[i] != mtime_ns;
    change->time = !is_own ? TIME_GIVEN : run->task.is_general ? TIME_NOW : TIME_UNSET;
    change->mtime_ns = mtime_ns;
}

/* Where it can be, the mode is the one that it was created with, so that a default ACL at home has
 * its usual effect. */
static void set_new_mode(const struct run *run, const struct stat *now, struct change *change)
{
    uint32_t mode = now->st_mode & 0777, usual = S_ISDIR(now->st_mode) ? 0777 : 0666;
    change->mode = mode == (usual & ~run->task.umask) ? usual : mode;
    change->sets_mode = mode & run->task.umask || (S_ISDIR(now->st_mode) && (mode & 0700) != 0700);
}

static enum change_kind classify(const struct sandbox *sandbox, const struct touch *touch,
                                 const struct stat *now)
{
    bool was_folder = touch->before == PLACED_FOLDER;
    if (S_ISDIR(now->st_mode))
        return was_folder ? CHANGE_STATUS : CHANGE_MAKE_FOLDER;
    if (changes_keep_content(sandbox, touch, now))
        return CHANGE_STATUS;
    if (S_ISLNK(now->st_mode))
        return CHANGE_LINK;
    if (touch->only_appends && now->st_size >= touch->status.st_size)
        return CHANGE_APPEND;
    return touch->before == PLACED_NOTHING || was_folder ? CHANGE_CREATE
           : now->st_ino == touch->status.st_ino         ? CHANGE_OVERWRITE
                                                         : CHANGE_REPLACE;
}

static int check_kind(struct sandbox *sandbox, const struct entry *entry, const struct stat *now)
{
    bool is_file = S_ISREG(now->st_mode);
    if (is_file && now->st_nlink > 1)
        return run_unfit(sandbox, "it made the hard link %s", entry->path);
    bool holds_modules = S_ISDIR(now->st_mode) && strstr(entry->path, "/gcm.cache");
    if (!is_file && !holds_modules && !sandbox->run.task.is_general)
        return run_unfit(sandbox, "it made the folder or link %s", entry->path);
    if (!is_file && !S_ISDIR(now->st_mode) && !S_ISLNK(now->st_mode))
        return run_unfit(sandbox, "it leaves the FIFO %s", entry->path);
    return now->st_mode & 07000 ? run_unfit(sandbox, "it set special mode bits on %s", entry->path)
                                : 0;
}

static void add_removal(struct collection *collection, const struct touch *touch)
{
    enum change_kind kind = touch->before == PLACED_FOLDER ? CHANGE_REMOVE_FOLDER : CHANGE_UNLINK;
    if (touch->before != PLACED_NOTHING)
        add(collection, touch->entry, (struct change){.kind = kind});
}

static int collect_one(struct collection *collection, const struct touch *touch)
{
    struct sandbox *sandbox = collection->sandbox;
    struct stat now;
    if (!place_look(sandbox, touch->entry, &now)) {
        add_removal(collection, touch);
        return 0;
    }
    if (check_kind(sandbox, touch->entry, &now))
        return -1;
    struct change change = {.kind = classify(sandbox, touch, &now), .mode = now.st_mode & 0777};
    bool is_in_place = change.kind == CHANGE_STATUS || change.kind == CHANGE_OVERWRITE ||
                       (change.kind == CHANGE_APPEND && touch->before != PLACED_NOTHING);
    if (!is_in_place && change.kind != CHANGE_LINK)
        set_new_mode(&sandbox->run, &now, &change);
    if (is_in_place)
        change.sets_mode = now.st_mode != touch->status.st_mode;
    if (is_in_place && !change.sets_mode && change.mode == (0666 & ~sandbox->run.task.umask))
        change.mode = 0666;
    if (change.kind != CHANGE_STATUS ||
        clock_nanoseconds(now.st_mtim) != clock_nanoseconds(touch->status.st_mtim))
        set_time(&sandbox->run, clock_nanoseconds(now.st_mtim), &change);
    if (change.kind == CHANGE_STATUS && !change.sets_mode && !change.time)
        return 0;
    if (!is_in_place && change.kind != CHANGE_REPLACE)
        add_removal(collection, touch);
    if (change.kind == CHANGE_LINK
            ? pack_link(collection, touch->entry, &change.content)
            : change.kind <= CHANGE_APPEND && pack_file(collection, touch, &change))
        return -1;
    add(collection, touch->entry, change);
    return 0;
}

static int collect_retouch(struct collection *collection, const struct retouch *retouch)
{
    struct sandbox *sandbox = collection->sandbox;
    struct stat now;
    if (!place_look(sandbox, retouch->entry, &now) || check_kind(sandbox, retouch->entry, &now))
        return run_unfit(sandbox, "%s vanished from the sandbox", retouch->entry->path);
    struct change change = {.kind = CHANGE_STATUS,
                            .mode = now.st_mode & 0777,
                            .sets_mode = now.st_mode != retouch->mode_before};
    if (retouch->has_time) {
        folders_correct_status(sandbox, retouch->entry, &now);
        set_time(&sandbox->run, clock_nanoseconds(now.st_mtim), &change);
    }
    if (change.sets_mode || change.time)
        add(collection, retouch->entry, change);
    return 0;
}

static int compare_times(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return a->mtime_ns == b->mtime_ns  ? strcmp(a->path, b->path)
           : a->mtime_ns < b->mtime_ns ? -1
                                       : 1;
}

static void order_by_time(struct outcome *outcome)
{
    struct change *changes = outcome->changes.items;
    if (outcome->changes.count)
        qsort(changes, outcome->changes.count, sizeof *changes, compare_times);
    for (size_t i = 1; i < outcome->changes.count; i++)
        if (changes[i].time == TIME_NOW && changes[i].mtime_ns == changes[i - 1].mtime_ns)
            changes[i].time = TIME_AS_BEFORE;
}

static int collect_changes(struct collection *collection)
{
    struct sandbox *sandbox = collection->sandbox;
    const struct run *run = &sandbox->run;
    if ((run->task.is_general && changes_check_room(sandbox)) || folders_note_contents(sandbox))
        return -1;
    for (size_t i = 0; i < run->touches.count; i++)
        if (collect_one(collection, &run->touches.items[i]))
            return -1;
    for (size_t i = 0; i < run->retouches.count; i++)
        if (collect_retouch(collection, &run->retouches.items[i]))
            return -1;
    if (collection->outcome.changes.count > LIMIT_CHANGES)
        return run_unfit(sandbox, "it changed more than %d files", LIMIT_CHANGES);
    if (run->task.is_general)
        order_by_time(&collection->outcome);
    return 0;
}

int collect_outcome(struct sandbox *sandbox, uint32_t exit_status, struct buf *outcome)
{
    const struct run *run = &sandbox->run;
    struct collection collection = {
        .sandbox = sandbox, .outcome.exit_status = exit_status, .room = LIMIT_RESULT - LIMIT_FRAME};
    int status = pack(&collection, run->streams[2], 0, "its output", &collection.outcome.errors);
    if (!status && !run->task.output_is_merged)
        status = pack(&collection, run->streams[1], 0, "its output", &collection.outcome.out);
    if (!status && !(status = collect_changes(&collection))) {
        struct wire_out out = wire_begin(outcome);
        outcome_write(&collection.outcome, &out);
    }
    outcome_free(&collection.outcome);
    for (size_t i = 0; i < collection.blocks.count; i++)
        buf_free(&collection.blocks.items[i]);
    free(collection.blocks.items);
    return status;
}
