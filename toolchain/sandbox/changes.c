#include "toolchain/sandbox/changes.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/file.h"
#include "toolchain/outcome.h"
#include "toolchain/sandbox/place.h"

int changes_note(struct sandbox *sandbox, struct entry *entry, bool only_appends)
{
    struct run *run = &sandbox->run;
    struct touch touch = {
        .entry = entry, .before = place_current(entry), .only_appends = only_appends};
    if (run->touches.count == LIMIT_CHANGES)
        return run_unfit(sandbox, "it changed more than %d files", LIMIT_CHANGES);
    if (touch.before != PLACED_NOTHING && !place_look(sandbox, entry, &touch.status))
        return run_unfit(sandbox, "%s vanished from the sandbox", entry->path);
    /* Writing would reach its other names, which are taken to be untouched. */
    if (touch.before != PLACED_NOTHING && touch.status.st_nlink > 1)
        return run_unfit(sandbox, "it changes %s, which it also reads by another name",
                         entry->path);
    entry->touched_in = run->number;
    entry->placed_id = 0;
    VEC_PUSH(run->touches, touch);
    return 0;
}

static bool is_unchanged(const struct touch *touch, const struct stat *now)
{
    return touch->before != PLACED_NOTHING && now->st_ino == touch->status.st_ino &&
           now->st_size == touch->status.st_size && now->st_mode == touch->status.st_mode &&
           clock_nanoseconds(now->st_mtim) == clock_nanoseconds(touch->status.st_mtim);
}

const struct touch *changes_find(const struct sandbox *sandbox, const struct entry *entry)
{
    for (size_t i = 0; i < sandbox->run.touches.count; i++)
        if (sandbox->run.touches.items[i].entry == entry)
            return &sandbox->run.touches.items[i];
    return NULL;
}

bool changes_is_unchanged_stub(const struct sandbox *sandbox, const struct touch *touch)
{
    struct stat now;
    return touch->before == PLACED_STUB && place_look(sandbox, touch->entry, &now) &&
           is_unchanged(touch, &now);
}

struct collection {
    struct sandbox *sandbox;
    struct outcome outcome;
    VEC(struct buf) blocks; /* what the outcome's spans borrow */
    size_t room;
};

static int pack(struct collection *collection, int fd, off_t from, const char *what,
                struct span *out)
{
    struct buf bytes = {0}, block = {0};
    struct stat status;
    bool was_read = !fstat(fd, &status) && (size_t)status.st_size <= collection->room &&
                    lseek(fd, from, SEEK_SET) == from;
    if (was_read && status.st_size) {
        buf_reserve(&bytes, (size_t)status.st_size + 16 * KIB);
        was_read = !file_read_fd(fd, collection->room, &bytes, NULL);
    }
    if (was_read && bytes.size) {
        collection->room -= bytes.size;
        compress_block(buf_span(&bytes), COMPRESS_FAST, &block);
        VEC_PUSH(collection->blocks, block);
    }
    *out = buf_span(&block);
    buf_free(&bytes);
    return was_read ? 0 : run_unfit(collection->sandbox, "%s is too large to send home", what);
}

static int classify(struct sandbox *sandbox, const struct touch *touch, const struct stat *now,
                    struct change *change)
{
    uint32_t mode = now->st_mode & 07777, umask = sandbox->run.task.umask;
    if (!S_ISREG(now->st_mode) || now->st_nlink > 1)
        return run_unfit(sandbox, "it made the folder or link %s", touch->entry->path);
    change->kind = touch->before == PLACED_NOTHING       ? CHANGE_CREATE
                   : now->st_ino == touch->status.st_ino ? CHANGE_OVERWRITE
                                                         : CHANGE_REPLACE;
    if (change->kind == CHANGE_OVERWRITE ? now->st_mode != touch->status.st_mode
                                         : (mode & (umask | 07000)) != 0)
        return run_unfit(sandbox, "it set the mode of %s", touch->entry->path);
    if (touch->only_appends)
        change->kind = CHANGE_APPEND;
    /* The mode that it was created with, so that a default ACL at home has its usual effect. */
    change->mode = mode == (0666 & ~umask) ? 0666 : mode & 0777;
    return 0;
}

static int collect_one(struct collection *collection, const struct touch *touch)
{
    struct sandbox *sandbox = collection->sandbox;
    struct change change = {.kind = CHANGE_UNLINK};
    struct stat now;
    bool exists = place_look(sandbox, touch->entry, &now);
    if (exists ? is_unchanged(touch, &now) : touch->before == PLACED_NOTHING)
        return 0;
    if (exists) {
        if (classify(sandbox, touch, &now, &change))
            return -1;
        int fd = place_open(sandbox, touch->entry, O_RDONLY);
        int status = pack(collection, fd, touch->only_appends ? touch->status.st_size : 0,
                          touch->entry->path, &change.content);
        if (fd >= 0)
            close(fd);
        if (status)
            return -1;
    }
    change.path = mem_copy_text(touch->entry->path);
    VEC_PUSH(collection->outcome.changes, change);
    return 0;
}

int changes_collect(struct sandbox *sandbox, uint32_t exit_status, struct buf *outcome)
{
    const struct run *run = &sandbox->run;
    struct collection collection = {
        .sandbox = sandbox, .outcome.exit_status = exit_status, .room = LIMIT_RESULT - LIMIT_FRAME};
    int status = pack(&collection, run->streams[2], 0, "its output", &collection.outcome.errors);
    if (!status && !run->task.output_is_merged)
        status = pack(&collection, run->streams[1], 0, "its output", &collection.outcome.out);
    for (size_t i = 0; !status && i < run->touches.count; i++)
        status = collect_one(&collection, &run->touches.items[i]);
    if (!status) {
        struct wire_out out = wire_begin(outcome);
        outcome_write(&collection.outcome, &out);
    }
    outcome_free(&collection.outcome);
    for (size_t i = 0; i < collection.blocks.count; i++)
        buf_free(&collection.blocks.items[i]);
    free(collection.blocks.items);
    return status;
}

void changes_undo(struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->run.touches.count; i++)
        place_remove(sandbox, sandbox->run.touches.items[i].entry);
}
