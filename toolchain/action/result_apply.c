/* Applies a result to the disk: checks every step first, and rolls back after a failure. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/file.h"
#include "base/hashmap.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/action/result.h"

/* Changes are made in this order. What cannot be taken back comes late, and appends after all else:
 * on a failure the plain command runs, and would repeat them. */
enum apply_phase {
    PHASE_REMOVE,
    PHASE_MAKE,
    PHASE_OVERWRITE,
    PHASE_APPEND,
    PHASE_STATUS
};

/* What is unpacked ahead and held. The rest is unpacked twice: to check it, then to write it. */
#define MOST_HELD (4 * MIB)

struct apply_content {
    struct buf held;
    struct span block; /* if it is not held */
    size_t size;
};

struct apply_step {
    const struct change *change;
    enum apply_phase phase; /* a move has two steps: set aside, then put in place */
    const char *path;
    struct apply_content content;
    char *aside; /* where the old file waits until all has gone well */
    mode_t old_mode;
    bool is_done;
};

struct apply_state {
    struct apply_step
        *steps; /* by phase, with a directory made before its contents and removed after */
    size_t count;
    struct hashmap removed, made, written; /* steps by path */
    bool has_conflict;
    bool keeps_old_files;
    size_t unpacked; /* bytes so far */
    struct apply_content out, errors;
    uint64_t growth; /* of the disk's use, by the large files so far */
};

static enum apply_phase phase_of(const struct change *change)
{
    switch (change->kind) {
    case CHANGE_UNLINK:
    case CHANGE_REMOVE_DIR:
        return PHASE_REMOVE;
    case CHANGE_OVERWRITE:
        return PHASE_OVERWRITE;
    case CHANGE_APPEND:
        return PHASE_APPEND;
    case CHANGE_STATUS:
        return PHASE_STATUS;
    default:
        return PHASE_MAKE;
    }
}

static bool may_make_dir(const struct apply_step *step)
{
    return step->change->kind == CHANGE_MAKE_DIR || step->change->kind == CHANGE_MOVE;
}

static int compare_steps(const void *left, const void *right)
{
    const struct apply_step *a = left, *b = right;
    if (a->phase != b->phase)
        return (int)a->phase - (int)b->phase;
    if (a->phase == PHASE_REMOVE)
        return strcmp(b->path, a->path);
    if (may_make_dir(a) != may_make_dir(b))
        return may_make_dir(b) - may_make_dir(a);
    return may_make_dir(a) ? strcmp(a->path, b->path)
                           : (a->change > b->change) - (a->change < b->change);
}

static const struct apply_step *step_at(const struct hashmap *table, const char *path)
{
    return hashmap_get(table, span_of_text(path));
}

static int unpack(struct apply_state *state, struct span block, struct apply_content *content,
                  struct err *err)
{
    if (!block.size)
        return 0;
    if (decompress_size(block, LIMIT_FILE - state->unpacked, &content->size, err))
        return -1;
    state->unpacked += content->size;
    /* A symlink's target is always held. */
    if (state->unpacked <= MOST_HELD || content->size < LIMIT_PATH)
        return decompress_block(block, content->size, &content->held, err);
    content->block = block;
    return decompress_stream(block, content->size, NULL, NULL, err);
}

static int write_piece(void *fd, struct span piece, struct err *err)
{
    return file_write_fd(*(int *)fd, piece, err);
}

static int write_content(int fd, const struct apply_content *content, struct err *err)
{
    return content->block.size
               ? decompress_stream(content->block, content->size, write_piece, &fd, err)
               : file_write_fd(fd, buf_span(&content->held), err);
}

static bool is_emptied(const struct apply_state *state, const char *path)
{
    DIR *dir = opendir(path);
    bool is_empty = dir != NULL;
    for (const struct dirent *entry; is_empty && (entry = readdir(dir));) {
        char *inner = path_join(path, entry->d_name);
        is_empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
                   step_at(&state->removed, inner);
        free(inner);
    }
    if (dir)
        closedir(dir);
    return is_empty;
}

/* `found` is NULL if nothing will be there when the step's turn comes. */
static bool fits(const struct apply_state *state, const struct apply_step *step,
                 const struct stat *found)
{
    const struct change *change = step->change;
    const struct precondition *wanted = &change->found;
    if (change->kind == CHANGE_MOVE && step->phase == PHASE_MAKE)
        return !found;
    if (wanted->inode &&
        (!found || found->st_ino != wanted->inode || (uint64_t)found->st_size != wanted->size ||
         clock_nanoseconds(found->st_mtim) != wanted->mtime_ns))
        return false;
    switch (change->kind) {
    case CHANGE_OVERWRITE:
        return found && S_ISREG(found->st_mode);
    case CHANGE_APPEND:
        return !found || S_ISREG(found->st_mode);
    case CHANGE_REPLACE:
    case CHANGE_UNLINK:
        return !found || !S_ISDIR(found->st_mode);
    case CHANGE_REMOVE_DIR:
        return found && S_ISDIR(found->st_mode) && is_emptied(state, change->path);
    case CHANGE_STATUS:
        return found && !(change->sets_mode && S_ISLNK(found->st_mode));
    case CHANGE_MOVE:
        return found;
    default:
        return !found;
    }
}

static const struct apply_step *step_at_start(const struct hashmap *table, const char *path,
                                              size_t length)
{
    return hashmap_get(table, span_of(path, length));
}

static size_t parent_length(const char *path, size_t length)
{
    return (size_t)((const char *)memrchr(path, '/', length) - path);
}

/* Where the disk now has what the steps so far will leave at `path`, for free(). NULL if that is
 * new, or nothing. */
static char *locate(const struct apply_state *state, const char *path)
{
    size_t length = strlen(path);
    const struct apply_step *maker = NULL;
    while (length && !(maker = step_at_start(&state->made, path, length)))
        length = parent_length(path, length);
    if (maker && maker->change->kind != CHANGE_MOVE)
        return NULL;
    const char *top = maker ? maker->change->from : "";
    char *old = mem_format("%s%s", top, path + length);
    for (length = strlen(old); length > strlen(top); length = parent_length(old, length)) {
        if (step_at_start(&state->removed, old, length)) {
            free(old);
            return NULL;
        }
    }
    return old;
}

static bool is_real_dir(const char *path)
{
    char real[LIMIT_PATH];
    struct stat status;
    return path && realpath(path, real) && !strcmp(real, path) && !stat(path, &status) &&
           S_ISDIR(status.st_mode);
}

/* `dir` and `path` are what locate gives for the step's. */
static int check_against(struct apply_state *state, struct apply_step *step, bool dir_is_new,
                         const char *dir, const char *path, struct err *err)
{
    const struct change *change = step->change;
    struct stat found = {0};
    bool exists = path && !lstat(path, &found);
    if (!(dir_is_new || is_real_dir(dir)) || !fits(state, step, exists ? &found : NULL)) {
        state->has_conflict = true;
        return err_set(err, "%s has just changed", step->path);
    }
    step->old_mode = found.st_mode & 07777;
    bool is_in_place = exists && step->phase >= PHASE_OVERWRITE;
    if (is_in_place && found.st_uid == geteuid() && change->kind == CHANGE_STATUS)
        return 0;
    if (is_in_place && found.st_uid != geteuid() &&
        (change->sets_mode || change->time == TIME_GIVEN))
        return err_set(err, "%s belongs to another user", step->path);
    const char *written = is_in_place ? path : dir;
    return written && access(written, W_OK) ? err_system(err, "%s", written) : 0;
}

/* A large result takes space on the disk until it has been applied, so the plain command may fit
 * where this does not. That must show before a file is overwritten. */
static int check_space(struct apply_state *state, const struct apply_step *step, const char *dir,
                       struct err *err)
{
    struct statvfs disk;
    struct stat old;
    if (!step->content.block.size || statvfs(dir, &disk) || !disk.f_blocks)
        return 0;
    bool is_overwritten =
        step->change->kind == CHANGE_OVERWRITE && !lstat(step->change->path, &old);
    uint64_t freed = is_overwritten ? (uint64_t)old.st_blocks * 512 : 0;
    state->growth += step->content.size - MIN_OF(freed, step->content.size);
    if (state->growth > (uint64_t)disk.f_bavail * disk.f_frsize)
        return err_set(err, "the disk has no space for %s", step->change->path);
    return 0;
}

/* Each step is checked against the disk as the steps before it will leave it. */
static int check(struct apply_state *state, struct apply_step *step, struct err *err)
{
    const struct change *change = step->change;
    struct hashmap *table = step->phase == PHASE_REMOVE ? &state->removed
                            : step->phase == PHASE_MAKE ? &state->made
                                                        : &state->written;
    const struct apply_step *maker = step_at(&state->made, step->path);
    struct span target = buf_span(&step->content.held);
    if (step_at(table, step->path) || (maker && maker->change->kind != CHANGE_MOVE) ||
        !step->path[1] ||
        (change->kind == CHANGE_SYMLINK &&
         (!target.size || target.size >= LIMIT_PATH || memchr(target.data, 0, target.size))))
        return err_set(err, "the change to %s is malformed", step->path);
    char *dir = path_parent(step->path);
    char *old_dir = locate(state, dir), *old_path = locate(state, step->path);
    const struct apply_step *dir_maker = step_at(&state->made, dir);
    bool dir_is_new = dir_maker && dir_maker->change->kind == CHANGE_MAKE_DIR;
    int status = check_against(state, step, dir_is_new, old_dir, old_path, err);
    if (!status)
        status = check_space(state, step, dir, err);
    free(old_path);
    free(old_dir);
    free(dir);
    hashmap_put(table, span_of_text(step->path), step);
    state->keeps_old_files |= change->time || step->phase == PHASE_REMOVE;
    return status;
}

/* A command that moves or consumes a file must still find it if it has to be run plainly. */
static int remove_file(const struct apply_state *state, struct apply_step *step)
{
    const char *path = step->path;
    if (!state->keeps_old_files)
        return unlink(path) && errno != ENOENT;
    /* Above every directory that is itself removed or moved. */
    size_t dir_length = parent_length(path, strlen(path));
    for (size_t length = dir_length; length; length = parent_length(path, length))
        if (step_at_start(&state->removed, path, length))
            dir_length = parent_length(path, length);
    char *aside =
        mem_format("%.*s/.mesh-%d-%td.tmp", (int)dir_length, path, getpid(), step - state->steps);
    int error = rename(path, aside) ? errno : 0;
    if (error)
        free(aside);
    else
        step->aside = aside;
    errno = error;
    return error && (error != ENOENT || step->change->kind == CHANGE_MOVE);
}

/* Where the file system has no holes, the plain command would have left zeros too. */
static void punch_holes(int fd, struct span holes)
{
    struct hole hole;
    for (size_t at = 0; at < holes.size; at += sizeof hole) {
        memcpy(&hole, holes.data + at, sizeof hole);
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)hole.offset,
                  (off_t)hole.size);
    }
}

/* Created as a program does, so that the umask or a default ACL decides the mode. */
static int write_file(const struct apply_step *step, struct err *err)
{
    const struct change *change = step->change;
    int flags = change->kind == CHANGE_OVERWRITE ? O_TRUNC
                : change->kind == CHANGE_APPEND  ? O_CREAT | O_APPEND
                                                 : O_CREAT | O_EXCL;
    int fd = open(change->path, flags | O_WRONLY | O_NOFOLLOW | O_CLOEXEC, change->mode);
    if (fd < 0)
        return err_system(err, "%s", change->path);
    int status = write_content(fd, &step->content, err);
    if (change->kind != CHANGE_APPEND)
        punch_holes(fd, change->holes);
    if (close(fd) && !status)
        status = err_system(err, "close");
    if (status && flags & O_EXCL)
        unlink(change->path);
    return status ? err_wrap(err, "%s", change->path) : 0;
}

static const char *aside_of_move(const struct apply_state *state, const struct change *move)
{
    return step_at(&state->removed, move->from)->aside;
}

/* All of a step but writing a file's content. Returns nonzero with errno set on failure. */
static int change_name(const struct apply_state *state, struct apply_step *step)
{
    const struct change *change = step->change;
    switch (change->kind) {
    case CHANGE_UNLINK:
    case CHANGE_REPLACE:
        return remove_file(state, step);
    case CHANGE_MOVE:
        return step->phase == PHASE_REMOVE ? remove_file(state, step)
                                           : rename(aside_of_move(state, change), change->path);
    case CHANGE_REMOVE_DIR:
        return rmdir(change->path);
    case CHANGE_MAKE_DIR:
        return mkdir(change->path, change->mode | 0700);
    case CHANGE_SYMLINK:
        return symlink(buf_text(&step->content.held), change->path);
    default:
        return 0;
    }
}

static int take_step(const struct apply_state *state, struct apply_step *step, struct err *err)
{
    enum change_kind kind = step->change->kind;
    if (change_name(state, step))
        return err_system(err, "%s", step->change->path);
    if (kind <= CHANGE_APPEND && kind != CHANGE_UNLINK && write_file(step, err))
        return -1;
    step->is_done = true;
    return 0;
}

static void roll_back(const struct apply_state *state, const struct apply_step *step)
{
    const struct change *change = step->change;
    if (step->is_done && step->phase == PHASE_MAKE && change->kind == CHANGE_MOVE)
        rename(change->path, aside_of_move(state, change));
    else if (step->is_done && step->phase == PHASE_MAKE)
        remove(change->path);
    if (step->is_done && change->kind == CHANGE_REMOVE_DIR && !mkdir(change->path, 0700))
        chmod(change->path, step->old_mode);
    if (step->aside)
        rename(step->aside, step->path);
}

static void set_times(const struct result *result)
{
    struct stat latest = {.st_mtim.tv_nsec = UTIME_NOW};
    for (size_t i = 0; i < result->changes.count; i++) {
        const struct change *change = &result->changes.items[i];
        struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                   change->time == TIME_GIVEN ? clock_timespec(change->mtime_ns)
                                                              : latest.st_mtim};
        if (!change->time || phase_of(change) == PHASE_REMOVE)
            continue;
        utimensat(AT_FDCWD, change->path, change->time == TIME_NOW ? NULL : times,
                  AT_SYMLINK_NOFOLLOW);
        if (change->time == TIME_NOW)
            lstat(change->path, &latest);
    }
}

static int compare_paths_backwards(const void *left, const void *right)
{
    return strcmp((*(const struct change *const *)right)->path,
                  (*(const struct change *const *)left)->path);
}

/* A directory after what it holds, which its mode may shut out. It keeps inherited bits. */
static void set_modes(const struct apply_state *state)
{
    VEC(const struct change *) changes = {0};
    for (size_t i = 0; i < state->count; i++)
        if (state->steps[i].change->sets_mode && state->steps[i].phase != PHASE_REMOVE)
            VEC_PUSH(changes, state->steps[i].change);
    if (changes.count)
        qsort(changes.items, changes.count, sizeof(struct change *), compare_paths_backwards);
    for (size_t i = 0; i < changes.count; i++) {
        const struct change *change = changes.items[i];
        struct stat found;
        if (!lstat(change->path, &found) && !S_ISLNK(found.st_mode))
            chmod(change->path,
                  change->mode | (S_ISDIR(found.st_mode) ? found.st_mode & 07000 : 0));
    }
    free(changes.items);
}

static int make_changes(const struct result *result, const struct apply_state *state,
                        struct err *err)
{
    sigset_t all, before;
    int status = 0;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    for (size_t i = 0; !status && i < state->count; i++)
        status = take_step(state, &state->steps[i], err);
    for (size_t i = state->count; i--;) {
        if (status)
            roll_back(state, &state->steps[i]);
        else if (state->steps[i].aside && state->steps[i].change->kind != CHANGE_MOVE)
            unlink(state->steps[i].aside);
    }
    /* The checks have shown that these are allowed. Where a file system keeps no modes or times,
     * the plain command would do no better. */
    if (!status) {
        set_times(result);
        set_modes(state);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

/* After a failure. The step that failed may have begun. */
static bool left_traces(const struct apply_state *state)
{
    for (size_t i = 0; i < state->count && (!i || state->steps[i - 1].is_done); i++) {
        const struct change *change = state->steps[i].change;
        if (state->steps[i].phase >= PHASE_OVERWRITE ||
            (change->kind == CHANGE_REPLACE && !state->keeps_old_files))
            return true;
    }
    return false;
}

static struct apply_state plan_steps(const struct result *result)
{
    struct apply_state state = {.steps = mem_new(2 * result->changes.count * sizeof *state.steps)};
    for (size_t i = 0; i < result->changes.count; i++) {
        const struct change *change = &result->changes.items[i];
        state.steps[state.count++] =
            (struct apply_step){change, phase_of(change), .path = change->path};
        if (change->kind == CHANGE_MOVE)
            state.steps[state.count++] =
                (struct apply_step){change, PHASE_REMOVE, .path = change->from};
    }
    qsort(state.steps, state.count, sizeof *state.steps, compare_steps);
    return state;
}

static int prepare(const struct result *result, struct apply_state *state, struct err *err)
{
    if (unpack(state, result->out, &state->out, err) ||
        unpack(state, result->errors, &state->errors, err))
        return -1;
    for (struct apply_step *step = state->steps; step < state->steps + state->count; step++)
        if (unpack(state, step->change->content, &step->content, err) || check(state, step, err))
            return -1;
    return 0;
}

/* Messages come first, as from a compiler, so that SIGPIPE leaves no fresh object. What a failed
 * write means is for the compiler to show. */
static int commit(const struct result *result, const struct apply_state *state, struct err *err)
{
    int status = write_content(STDOUT_FILENO, &state->out, err);
    if (!status)
        status = write_content(STDERR_FILENO, &state->errors, err);
    if (!status)
        status = make_changes(result, state, err);
    if (!status)
        return 0;
    return state->out.size || state->errors.size || left_traces(state) ? RESULT_IN_PART : -1;
}

static int apply_all(const struct result *result, struct err *err)
{
    struct apply_state state = plan_steps(result);
    int status = prepare(result, &state, err);
    if (!status)
        status = commit(result, &state, err);
    for (size_t i = 0; i < state.count; i++) {
        buf_free(&state.steps[i].content.held);
        free(state.steps[i].aside);
    }
    free(state.steps);
    hashmap_free(&state.removed, NULL);
    hashmap_free(&state.made, NULL);
    hashmap_free(&state.written, NULL);
    buf_free(&state.out.held);
    buf_free(&state.errors.held);
    return state.has_conflict ? RESULT_CONFLICT : status;
}

/* gfortran writes a temporary file there even if the module is unchanged. */
static int check_dir_of(const char *module, struct err *err)
{
    char *dir = path_parent(module);
    int status = access(dir, W_OK) ? err_system(err, "%s", dir) : 0;
    free(dir);
    return status;
}

int result_apply(const struct result *result, struct err *err)
{
    struct result needed = *result;
    int status = 0;
    memset(&needed.changes, 0, sizeof needed.changes);
    for (size_t i = 0; !status && i < result->changes.count; i++) {
        const struct change *change = &result->changes.items[i];
        enum module_likeness likeness = change_compare_module(change);
        if (likeness == MODULE_DIFFERS)
            VEC_PUSH(needed.changes, *change);
        else if (likeness == MODULE_HAS_SAME_CHECKSUM)
            status = err_set(err, "gfortran would keep the old %s, which differs", change->path);
        else
            status = check_dir_of(change->path, err);
    }
    if (!status)
        status = apply_all(&needed, err);
    free(needed.changes.items);
    return status;
}
