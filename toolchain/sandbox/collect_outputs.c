/* Turns what a task left in the sandbox into its result. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "toolchain/action/result.h"
#include "toolchain/compiler/rustc.h"
#include "toolchain/sandbox/checkpoint.h"
#include "toolchain/sandbox/dirs.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_resolve.h"
#include "toolchain/sandbox/run.h"
#include "toolchain/sandbox/stdin.h"
#include "toolchain/sandbox/stdout.h"

struct collector {
    struct sandbox *sandbox;
    struct result result;
    VEC(struct buf) blocks; /* what the result's spans borrow */
    size_t space;
    struct hashmap modified_dirs; /* by path, the origin's in which a name has come or gone */
    struct hashmap survivors;     /* by the dirty_file that found a file, the one that has it now */
};

static int pack(struct collector *collector, int fd, off_t from, const char *what, struct span *out)
{
    struct buf block = {0};
    struct stat status;
    bool was_read = !fstat(fd, &status) && status.st_size - from <= (off_t)collector->space &&
                    lseek(fd, from, SEEK_SET) == from;
    if (was_read && status.st_size > from) {
        size_t size = (size_t)(status.st_size - from);
        collector->space -= size;
        was_read = !compress_fd(fd, size, COMPRESS_FAST, &block, NULL);
        VEC_PUSH(collector->blocks, block);
    }
    *out = buf_span(&block);
    return was_read ? 0 : run_fall_back(collector->sandbox, "%s is too large to send back", what);
}

static int pack_holes(struct collector *collector, int fd, struct change *change)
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
    VEC_PUSH(collector->blocks, holes);
    change->holes = buf_span(&holes);
    return holes.size > LIMIT_HOLES * sizeof(struct hole)
               ? run_fall_back(collector->sandbox, "it makes a file with more than %d holes",
                               LIMIT_HOLES)
               : 0;
}

static int pack_file(struct collector *collector, const struct input_entry *entry, off_t from,
                     struct change *change)
{
    int fd = materialize_open(collector->sandbox, entry, O_RDONLY | O_NONBLOCK);
    bool keeps_holes = collector->sandbox->run.task.is_generic && change->kind != CHANGE_APPEND;
    int status = pack(collector, fd, from, entry->path, &change->content) ||
                 (keeps_holes && pack_holes(collector, fd, change));
    file_close(fd);
    return -status;
}

static int pack_symlink(struct collector *collector, const struct input_entry *entry,
                        struct span *out)
{
    char target[LIMIT_PATH];
    struct buf block = {0};
    int fd = materialize_open(collector->sandbox, entry, O_PATH | O_NOFOLLOW);
    ssize_t size = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof target);
    file_close(fd);
    if (size <= 0)
        return run_fall_back(collector->sandbox, "the symlink %s cannot be read", entry->path);
    compress_block(span_of(target, (size_t)size), COMPRESS_FAST, &block);
    VEC_PUSH(collector->blocks, block);
    *out = buf_span(&block);
    return 0;
}

static void add(struct collector *collector, const struct input_entry *entry, struct change change)
{
    change.path = mem_copy_text(entry->path);
    change.is_optional |= collector->sandbox->run.task.is_generic &&
                          checkpoint_is_bytecode(entry->path) &&
                          (change.kind == CHANGE_CREATE || change.kind == CHANGE_REPLACE ||
                           change.kind == CHANGE_MAKE_DIR);
    VEC_PUSH(collector->result.changes, change);
}

/* A time from the lender's clock means nothing on the origin but for its order. */
static void set_time(const struct sandbox_run *run, int64_t mtime_ns, struct change *change)
{
    bool is_own = mtime_ns >= run->started_ns && mtime_ns <= clock_read_ns(CLOCK_REALTIME);
    for (size_t i = 0; is_own && i < run->late_times.count; i++)
        is_own = run->late_times.items[i] != mtime_ns;
    change->time = !is_own ? TIME_GIVEN : run->task.is_generic ? TIME_NOW : TIME_UNSET;
    change->mtime_ns = mtime_ns;
}

/* Where it can be, the mode is the one that it was created with, so that a default ACL on the
 * origin has its usual effect. */
static void set_new_mode(const struct sandbox_run *run, const struct stat *now,
                         struct change *change)
{
    uint32_t mode = now->st_mode & 0777,
             usual = S_ISDIR(now->st_mode) || (mode & S_IXUSR && rustc_is_named(run->task.program))
                         ? 0777
                         : 0666;
    change->mode = mode == (usual & ~run->task.umask) ? usual : mode;
    change->sets_mode = mode & run->task.umask || (S_ISDIR(now->st_mode) && (mode & 0700) != 0700);
}

static int check_kind(struct sandbox *sandbox, const struct input_entry *entry,
                      const struct stat *now)
{
    bool is_file = S_ISREG(now->st_mode);
    if (is_file && now->st_nlink > 1)
        return run_fall_back(sandbox, "it made the hard link %s", entry->path);
    bool holds_modules = S_ISDIR(now->st_mode) && strstr(entry->path, "/gcm.cache");
    if (!is_file && !holds_modules && !sandbox->run.task.is_generic)
        return run_fall_back(sandbox, "it made the directory or symlink %s", entry->path);
    if (!is_file && !S_ISDIR(now->st_mode) && !S_ISLNK(now->st_mode))
        return run_fall_back(sandbox, "it leaves the FIFO or socket %s", entry->path);
    return now->st_mode & 07000
               ? run_fall_back(sandbox, "it set special mode bits on %s", entry->path)
               : 0;
}

static bool appends_blindly(const struct sandbox_run *run, const struct dirty_file *dirty)
{
    return dirty->only_appends && (!run->task.is_generic || dirty->entry->read_in != run->number);
}

/* Two results may pass the origin's check before either is applied. A cached one is for later. */
static struct precondition precondition_of(const struct sandbox_run *run,
                                           const struct dirty_file *dirty)
{
    if (!run->task.is_generic || run->params.mode != CACHE_OFF || appends_blindly(run, dirty) ||
        !S_ISREG(dirty->status.st_mode))
        return (struct precondition){0};
    return (struct precondition){dirty->attrs.inode, (uint64_t)dirty->status.st_size,
                                 clock_nanoseconds(dirty->status.st_mtim)};
}

static const struct dirty_file *survivor_of(const struct collector *collector,
                                            const struct dirty_file *source)
{
    return hashmap_get(&collector->survivors, span_of(&source, sizeof(struct dirty_file *)));
}

/* Whether the directory that was at `before` is now at `now`. */
static bool is_same_dir(const struct collector *collector, const struct input_entry *before,
                        const struct input_entry *now)
{
    const struct dirty_file *source = changes_find(collector->sandbox, before);
    const struct dirty_file *survivor = source ? survivor_of(collector, source) : NULL;
    return source ? survivor && survivor->entry == now : before == now;
}

/* Nothing is gained by removing the file first, and a compile's result is then a plain write. */
static bool is_replaced(const struct collector *collector, const struct dirty_file *dirty)
{
    const struct sandbox *sandbox = collector->sandbox;
    struct stat now;
    return dirty->before != PLACED_NOTHING && dirty->before != PLACED_DIR &&
           !survivor_of(collector, dirty) && !changes_is_dirty(sandbox, dirty->entry->parent) &&
           materialize_stat(sandbox, dirty->entry, &now) && S_ISREG(now.st_mode) &&
           !changes_find_source(sandbox, &now);
}

static int collect_new(struct collector *collector, const struct dirty_file *dirty,
                       const struct stat *now)
{
    const struct sandbox_run *run = &collector->sandbox->run;
    struct change change = {.kind = S_ISDIR(now->st_mode)           ? CHANGE_MAKE_DIR
                                    : S_ISLNK(now->st_mode)         ? CHANGE_SYMLINK
                                    : is_replaced(collector, dirty) ? CHANGE_REPLACE
                                    : appends_blindly(run, dirty)   ? CHANGE_APPEND
                                                                    : CHANGE_CREATE,
                            .mode = now->st_mode & 0777};
    change.is_optional = change.kind == CHANGE_MAKE_DIR && dirty->may_exist;
    change.is_module = changes_find_module_temp(collector->sandbox, dirty->entry->path) != NULL;
    if (change.kind == CHANGE_REPLACE)
        change.found = precondition_of(run, dirty);
    if (change.kind != CHANGE_SYMLINK)
        set_new_mode(run, now, &change);
    set_time(run, clock_nanoseconds(now->st_mtim), &change);
    if (change.kind == CHANGE_SYMLINK
            ? pack_symlink(collector, dirty->entry, &change.content)
            : S_ISREG(now->st_mode) && pack_file(collector, dirty->entry, 0, &change))
        return -1;
    add(collector, dirty->entry, change);
    return 0;
}

/* The origin's own file, which `source` found, is now at `entry`. */
static int collect_survivor(struct collector *collector, const struct dirty_file *source,
                            const struct input_entry *entry, const struct stat *now)
{
    struct sandbox *sandbox = collector->sandbox;
    const struct sandbox_run *run = &sandbox->run;
    struct change change = {.kind = CHANGE_OVERWRITE,
                            .mode = now->st_mode & 0777,
                            .sets_mode = now->st_mode != source->status.st_mode,
                            .found = precondition_of(run, source)};
    if (strcmp(source->entry->name, entry->name) != 0 ||
        !is_same_dir(collector, source->entry->parent, entry->parent))
        add(collector, entry,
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
        pack_file(collector, entry, change.kind == CHANGE_APPEND ? source->status.st_size : 0,
                  &change))
        return -1;
    if (change.kind != CHANGE_STATUS || change.sets_mode || change.time)
        add(collector, entry, change);
    return 0;
}

static void find_survivors(struct collector *collector)
{
    const struct sandbox_run *run = &collector->sandbox->run;
    for (struct dirty_file *dirty = run->dirty_files.items;
         dirty < run->dirty_files.items + run->dirty_files.count; dirty++) {
        struct stat now;
        const struct dirty_file *source = materialize_stat(collector->sandbox, dirty->entry, &now)
                                              ? changes_find_source(collector->sandbox, &now)
                                              : NULL;
        if (source)
            hashmap_put(&collector->survivors, span_of(&source, sizeof(struct dirty_file *)),
                        dirty);
    }
}

static int collect_one(struct collector *collector, const struct dirty_file *dirty)
{
    struct sandbox *sandbox = collector->sandbox;
    struct stat now;
    if (dirty->before != PLACED_NOTHING && !survivor_of(collector, dirty) &&
        !is_replaced(collector, dirty))
        add(collector, dirty->entry,
            (struct change){.kind = dirty->before == PLACED_DIR ? CHANGE_REMOVE_DIR : CHANGE_UNLINK,
                            .found = precondition_of(&sandbox->run, dirty)});
    if (!materialize_stat(sandbox, dirty->entry, &now))
        return 0;
    if (check_kind(sandbox, dirty->entry, &now))
        return -1;
    const struct dirty_file *source = changes_find_source(sandbox, &now);
    if (source && source != dirty && !sandbox->run.task.is_generic)
        return run_fall_back(sandbox, "it renames %s", source->entry->path);
    return source ? collect_survivor(collector, source, dirty->entry, &now)
                  : collect_new(collector, dirty, &now);
}

static int collect_dirty_dir(struct collector *collector, const struct dirty_dir *dirty_dir)
{
    struct sandbox *sandbox = collector->sandbox;
    struct stat now;
    if (!materialize_stat(sandbox, dirty_dir->entry, &now) ||
        check_kind(sandbox, dirty_dir->entry, &now))
        return run_fall_back(sandbox, "%s vanished from the sandbox", dirty_dir->entry->path);
    struct change change = {.kind = CHANGE_STATUS,
                            .mode = now.st_mode & 0777,
                            .sets_mode = now.st_mode != dirty_dir->mode_before};
    if (dirty_dir->has_time) {
        dirs_correct_status(sandbox, dirty_dir->entry, &now);
        set_time(&sandbox->run, clock_nanoseconds(now.st_mtim), &change);
    }
    if (hashmap_remove(&collector->modified_dirs, span_of_text(dirty_dir->entry->path)) &&
        !change.time)
        change.time = TIME_NOW;
    if (change.sets_mode || change.time)
        add(collector, dirty_dir->entry, change);
    return 0;
}

static int compare_times(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return a->mtime_ns == b->mtime_ns  ? strcmp(a->path, b->path)
           : a->mtime_ns < b->mtime_ns ? -1
                                       : 1;
}

static void order_by_time(struct result *result)
{
    struct change *changes = result->changes.items;
    if (result->changes.count)
        qsort(changes, result->changes.count, sizeof *changes, compare_times);
    for (size_t i = 1; i < result->changes.count; i++)
        if (changes[i].time == TIME_NOW && changes[i].mtime_ns == changes[i - 1].mtime_ns)
            changes[i].time = TIME_AS_BEFORE;
}

static int collect_changes(struct collector *collector)
{
    struct sandbox *sandbox = collector->sandbox;
    const struct sandbox_run *run = &sandbox->run;
    if ((run->task.is_generic && changes_check_space(sandbox, 0)) || dirs_note_contents(sandbox))
        return -1;
    find_survivors(collector);
    /* A file that was made and removed again leaves no change to move its directory's time. */
    bool moves_times = run->task.is_generic && run->params.mode == CACHE_OFF;
    for (size_t i = 0; moves_times && i < run->dirty_files.count; i++) {
        struct input_entry *dir = run->dirty_files.items[i].entry->parent;
        if (run->dirty_files.items[i].has_differed && !changes_is_dirty(sandbox, dir))
            hashmap_put(&collector->modified_dirs, span_of_text(dir->path), dir);
    }
    for (size_t i = 0; i < run->dirty_files.count; i++)
        if (collect_one(collector, &run->dirty_files.items[i]))
            return -1;
    for (size_t i = 0; i < run->dirty_dirs.count; i++)
        if (collect_dirty_dir(collector, &run->dirty_dirs.items[i]))
            return -1;
    struct change time_moved = {.kind = CHANGE_STATUS,
                                .time = TIME_NOW,
                                .is_optional = true,
                                .mtime_ns = run->started_ns - 1};
    for (size_t i = 0; i < run->dirty_files.count; i++) {
        const struct input_entry *dir = run->dirty_files.items[i].entry->parent;
        if (hashmap_remove(&collector->modified_dirs, span_of_text(dir->path)))
            add(collector, dir, time_moved);
    }
    if (collector->result.changes.count > LIMIT_CHANGES)
        return run_fall_back(sandbox, "it changed more than %d files", LIMIT_CHANGES);
    if (run->task.is_generic)
        order_by_time(&collector->result);
    return 0;
}

static int pack_output(struct collector *collector, int fd, struct span *out,
                       struct output_end *end)
{
    struct sandbox *sandbox = collector->sandbox;
    int file = sandbox->run.streams[fd];
    off_t from = 0;
    if (sandbox->run.task.is_generic && stdout_finish(sandbox, fd, &file, &from, end))
        return -1;
    return file < 0 ? 0 : pack(collector, file, from, "its output", out);
}

int collect_outputs(struct sandbox *sandbox, int wait_status, struct buf *result)
{
    struct sandbox_run *run = &sandbox->run;
    struct collector collector = {.sandbox = sandbox, .space = LIMIT_RESULT - LIMIT_FRAME};
    struct result *collected = &collector.result;
    collected->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    collected->exit_status = collected->signal ? 128 + collected->signal : WEXITSTATUS(wait_status);
    collected->input_taken = run->task.is_generic ? stdin_taken(sandbox) : 0;
    if (collected->input_taken)
        mark_uncacheable(&run->accesses, "it uses its standard input");
    int status = pack_output(&collector, STDERR_FILENO, &collected->errors, &collected->errors_end);
    if (!status && !run->task.output_is_merged)
        status = pack_output(&collector, STDOUT_FILENO, &collected->out, &collected->out_end);
    if (!status)
        status = stdout_check_flags(sandbox);
    if (!status)
        status = collect_changes(&collector);
    if (!status) {
        struct wire_out out = wire_begin(result);
        result_write(&collector.result, &out);
    }
    result_free(&collector.result);
    hashmap_free(&collector.survivors, NULL);
    hashmap_free(&collector.modified_dirs, NULL);
    for (size_t i = 0; i < collector.blocks.count; i++)
        buf_free(&collector.blocks.items[i]);
    free(collector.blocks.items);
    return status;
}
