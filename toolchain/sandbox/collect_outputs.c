#include "toolchain/sandbox/collect_outputs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "toolchain/action/result.h"
#include "toolchain/sandbox/changes.h"
#include "toolchain/sandbox/checkpoint.h"
#include "toolchain/sandbox/dirs.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_resolve.h"
#include "toolchain/sandbox/stdin.h"
#include "toolchain/sandbox/stdout.h"

struct collection {
    struct sandbox *sandbox;
    struct outcome outcome;
    VEC(struct buf) blocks; /* what the outcome's spans borrow */
    size_t room;
    struct table
        modified_dirs;      /* by path, the origin's directories in which a name has come or gone */
    struct table survivors; /* by the touch that found a file, the touch that has it now */
};

static int pack(struct collection *collection, int fd, off_t from, const char *what,
                struct span *out)
{
    struct buf block = {0};
    struct stat status;
    bool was_read = !fstat(fd, &status) && status.st_size - from <= (off_t)collection->room &&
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

static int pack_holes(struct collection *collection, int fd, struct change *change)
{
    struct buf holes = {0};
    struct stat status;
    if (fstat(fd, &status) || status.st_blocks * 512 >= status.st_size)
        return 0;
    for (off_t at = 0; (at = lseek(fd, at, SEEK_HOLE)) >= 0 && at < status.st_size;) {
        off_t data = lseek(fd, at, SEEK_DATA);
        /* A hole at the end takes in the rest of its block. */
        off_t end = data < 0 ? status.st_size + status.st_blksize : data;
        buf_append(&holes, &(struct hole){(uint64_t)at, (uint64_t)(end - at)}, sizeof(struct hole));
        at = end;
    }
    VEC_PUSH(collection->blocks, holes);
    change->holes = buf_span(&holes);
    return holes.size > LIMIT_HOLES * sizeof(struct hole)
               ? run_unfit(collection->sandbox, "it makes a file with more than %d holes",
                           LIMIT_HOLES)
               : 0;
}

static int pack_file(struct collection *collection, const struct entry *entry, off_t from,
                     struct change *change)
{
    int fd = place_open(collection->sandbox, entry, O_RDONLY | O_NONBLOCK);
    bool keeps_holes = collection->sandbox->run.task.is_general && change->kind != CHANGE_APPEND;
    int status = pack(collection, fd, from, entry->path, &change->content) ||
                 (keeps_holes && pack_holes(collection, fd, change));
    if (fd >= 0)
        close(fd);
    return -status;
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
    change.is_optional |= collection->sandbox->run.task.is_general &&
                          checkpoint_is_bytecode(entry->path) &&
                          (change.kind == CHANGE_CREATE || change.kind == CHANGE_REPLACE ||
                           change.kind == CHANGE_MAKE_DIR);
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

static int check_kind(struct sandbox *sandbox, const struct entry *entry, const struct stat *now)
{
    bool is_file = S_ISREG(now->st_mode);
    if (is_file && now->st_nlink > 1)
        return run_unfit(sandbox, "it made the hard link %s", entry->path);
    bool holds_modules = S_ISDIR(now->st_mode) && strstr(entry->path, "/gcm.cache");
    if (!is_file && !holds_modules && !sandbox->run.task.is_general)
        return run_unfit(sandbox, "it made the directory or link %s", entry->path);
    if (!is_file && !S_ISDIR(now->st_mode) && !S_ISLNK(now->st_mode))
        return run_unfit(sandbox, "it leaves the FIFO or socket %s", entry->path);
    return now->st_mode & 07000 ? run_unfit(sandbox, "it set special mode bits on %s", entry->path)
                                : 0;
}

static bool appends_blindly(const struct run *run, const struct touch *touch)
{
    return touch->only_appends && (!run->task.is_general || touch->entry->read_in != run->number);
}

/* Two results may pass the origin's check before either is applied. A cached one is for later. */
static struct precondition precondition_of(const struct run *run, const struct touch *touch)
{
    if (!run->task.is_general || run->terms.mode != CACHE_OFF || appends_blindly(run, touch) ||
        !S_ISREG(touch->status.st_mode))
        return (struct precondition){0};
    return (struct precondition){touch->traits.inode, (uint64_t)touch->status.st_size,
                                 clock_nanoseconds(touch->status.st_mtim)};
}

static const struct touch *survivor_of(const struct collection *collection,
                                       const struct touch *source)
{
    return table_get(&collection->survivors, span_of(&source, sizeof(struct touch *)));
}

/* Whether the directory that was at `before` is now at `now`. */
static bool is_same_dir(const struct collection *collection, const struct entry *before,
                        const struct entry *now)
{
    const struct touch *source = changes_find(collection->sandbox, before);
    const struct touch *survivor = source ? survivor_of(collection, source) : NULL;
    return source ? survivor && survivor->entry == now : before == now;
}

/* Nothing is gained by removing the file first, and a compile's result is then a plain write. */
static bool is_replaced(const struct collection *collection, const struct touch *touch)
{
    const struct sandbox *sandbox = collection->sandbox;
    struct stat now;
    return touch->before != PLACED_NOTHING && touch->before != PLACED_DIR &&
           !survivor_of(collection, touch) && !resolve_is_touched(sandbox, touch->entry->parent) &&
           place_look(sandbox, touch->entry, &now) && S_ISREG(now.st_mode) &&
           !changes_find_source(sandbox, &now);
}

static void collect_removal(struct collection *collection, const struct touch *touch)
{
    if (touch->before == PLACED_NOTHING || survivor_of(collection, touch) ||
        is_replaced(collection, touch))
        return;
    add(collection, touch->entry,
        (struct change){.kind = touch->before == PLACED_DIR ? CHANGE_REMOVE_DIR : CHANGE_UNLINK,
                        .found = precondition_of(&collection->sandbox->run, touch)});
}

static int collect_new(struct collection *collection, const struct touch *touch,
                       const struct stat *now)
{
    const struct run *run = &collection->sandbox->run;
    struct change change = {.kind = S_ISDIR(now->st_mode)            ? CHANGE_MAKE_DIR
                                    : S_ISLNK(now->st_mode)          ? CHANGE_LINK
                                    : is_replaced(collection, touch) ? CHANGE_REPLACE
                                    : appends_blindly(run, touch)    ? CHANGE_APPEND
                                                                     : CHANGE_CREATE,
                            .mode = now->st_mode & 0777};
    change.is_optional = change.kind == CHANGE_MAKE_DIR && touch->may_exist;
    if (change.kind == CHANGE_REPLACE)
        change.found = precondition_of(run, touch);
    if (change.kind != CHANGE_LINK)
        set_new_mode(run, now, &change);
    set_time(run, clock_nanoseconds(now->st_mtim), &change);
    if (change.kind == CHANGE_LINK
            ? pack_link(collection, touch->entry, &change.content)
            : S_ISREG(now->st_mode) && pack_file(collection, touch->entry, 0, &change))
        return -1;
    add(collection, touch->entry, change);
    return 0;
}

/* The origin's own file, which `source` found, is now at `entry`. */
static int collect_survivor(struct collection *collection, const struct touch *source,
                            const struct entry *entry, const struct stat *now)
{
    struct sandbox *sandbox = collection->sandbox;
    const struct run *run = &sandbox->run;
    struct change change = {.kind = CHANGE_OVERWRITE,
                            .mode = now->st_mode & 0777,
                            .sets_mode = now->st_mode != source->status.st_mode,
                            .found = precondition_of(run, source)};
    if (strcmp(source->entry->name, entry->name) != 0 ||
        !is_same_dir(collection, source->entry->parent, entry->parent))
        add(collection, entry,
            (struct change){.kind = CHANGE_MOVE,
                            .from = mem_copy_text(source->entry->path),
                            .found = change.found});
    if (S_ISDIR(now->st_mode) || changes_keep_content(sandbox, source, entry, now))
        change.kind = CHANGE_STATUS;
    else if (source->only_appends && now->st_size >= source->status.st_size)
        change.kind = CHANGE_APPEND;
    if (!change.sets_mode && change.mode == (0666 & ~run->task.umask))
        change.mode = 0666;
    /* A directory's time may have been put back, and the changes in it will move that. */
    if (change.kind != CHANGE_STATUS ||
        clock_nanoseconds(now->st_mtim) != clock_nanoseconds(source->status.st_mtim) ||
        (S_ISDIR(now->st_mode) &&
         clock_nanoseconds(now->st_ctim) != clock_nanoseconds(source->status.st_ctim)))
        set_time(run, clock_nanoseconds(now->st_mtim), &change);
    if (change.kind != CHANGE_STATUS &&
        pack_file(collection, entry, change.kind == CHANGE_APPEND ? source->status.st_size : 0,
                  &change))
        return -1;
    if (change.kind != CHANGE_STATUS || change.sets_mode || change.time)
        add(collection, entry, change);
    return 0;
}

static void find_survivors(struct collection *collection)
{
    const struct run *run = &collection->sandbox->run;
    for (struct touch *touch = run->touches.items; touch < run->touches.items + run->touches.count;
         touch++) {
        struct stat now;
        const struct touch *source = place_look(collection->sandbox, touch->entry, &now)
                                         ? changes_find_source(collection->sandbox, &now)
                                         : NULL;
        if (source)
            table_put(&collection->survivors, span_of(&source, sizeof(struct touch *)), touch);
    }
}

static int collect_one(struct collection *collection, const struct touch *touch)
{
    struct sandbox *sandbox = collection->sandbox;
    struct stat now;
    collect_removal(collection, touch);
    if (!place_look(sandbox, touch->entry, &now))
        return 0;
    if (check_kind(sandbox, touch->entry, &now))
        return -1;
    const struct touch *source = changes_find_source(sandbox, &now);
    if (source && source != touch && !sandbox->run.task.is_general)
        return run_unfit(sandbox, "it renames %s", source->entry->path);
    return source ? collect_survivor(collection, source, touch->entry, &now)
                  : collect_new(collection, touch, &now);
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
        dirs_correct_status(sandbox, retouch->entry, &now);
        set_time(&sandbox->run, clock_nanoseconds(now.st_mtim), &change);
    }
    if (table_remove(&collection->modified_dirs, span_of_text(retouch->entry->path)) &&
        !change.time)
        change.time = TIME_NOW;
    if (change.sets_mode || change.time)
        add(collection, retouch->entry, change);
    return 0;
}

/* A file that was made and removed again leaves no change of its own to move its directory's time.
 */
static void note_dir(struct collection *collection, const struct touch *touch)
{
    const struct sandbox *sandbox = collection->sandbox;
    struct entry *dir = touch->entry->parent;
    if (touch->has_differed && sandbox->run.task.is_general &&
        sandbox->run.terms.mode == CACHE_OFF && !resolve_is_touched(sandbox, dir))
        table_put(&collection->modified_dirs, span_of_text(dir->path), dir);
}

static void collect_dir_time(struct collection *collection, const struct entry *dir)
{
    if (table_remove(&collection->modified_dirs, span_of_text(dir->path)))
        add(collection, dir,
            (struct change){.kind = CHANGE_STATUS,
                            .time = TIME_NOW,
                            .is_optional = true,
                            .mtime_ns = collection->sandbox->run.started_ns - 1});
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
    if ((run->task.is_general && changes_check_room(sandbox, 0)) || dirs_note_contents(sandbox))
        return -1;
    find_survivors(collection);
    for (size_t i = 0; i < run->touches.count; i++)
        note_dir(collection, &run->touches.items[i]);
    for (size_t i = 0; i < run->touches.count; i++)
        if (collect_one(collection, &run->touches.items[i]))
            return -1;
    for (size_t i = 0; i < run->retouches.count; i++)
        if (collect_retouch(collection, &run->retouches.items[i]))
            return -1;
    for (size_t i = 0; i < run->touches.count; i++)
        collect_dir_time(collection, run->touches.items[i].entry->parent);
    if (collection->outcome.changes.count > LIMIT_CHANGES)
        return run_unfit(sandbox, "it changed more than %d files", LIMIT_CHANGES);
    if (run->task.is_general)
        order_by_time(&collection->outcome);
    return 0;
}

static int pack_output(struct collection *collection, int fd, struct span *out,
                       struct output_end *end)
{
    struct sandbox *sandbox = collection->sandbox;
    int file = sandbox->run.streams[fd];
    off_t from = 0;
    if (sandbox->run.task.is_general && output_finish(sandbox, fd, &file, &from, end))
        return -1;
    return file < 0 ? 0 : pack(collection, file, from, "its output", out);
}

int collect_outcome(struct sandbox *sandbox, int wait_status, struct buf *outcome)
{
    struct run *run = &sandbox->run;
    struct collection collection = {.sandbox = sandbox, .room = LIMIT_RESULT - LIMIT_FRAME};
    struct outcome *result = &collection.outcome;
    result->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    result->exit_status = result->signal ? 128 + result->signal : WEXITSTATUS(wait_status);
    result->input_taken = run->task.is_general ? input_taken(sandbox) : 0;
    if (result->input_taken)
        trace_spoil(&run->trace, "it uses its standard input");
    int status = pack_output(&collection, STDERR_FILENO, &result->errors, &result->errors_end);
    if (!status && !run->task.output_is_merged)
        status = pack_output(&collection, STDOUT_FILENO, &result->out, &result->out_end);
    if (!status)
        status = output_check_flags(sandbox);
    if (!status)
        status = collect_changes(&collection);
    if (!status) {
        struct wire_out out = wire_begin(outcome);
        outcome_write(&collection.outcome, &out);
    }
    outcome_free(&collection.outcome);
    table_free(&collection.survivors, NULL);
    table_free(&collection.modified_dirs, NULL);
    for (size_t i = 0; i < collection.blocks.count; i++)
        buf_free(&collection.blocks.items[i]);
    free(collection.blocks.items);
    return status;
}
