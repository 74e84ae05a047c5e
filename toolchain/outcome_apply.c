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
#include "base/limits.h"
#include "base/path.h"
#include "base/table.h"
#include "toolchain/outcome.h"

/* Changes are made in this order. What cannot be taken back comes late, and appends after all else:
 * on a failure the plain command runs, and would repeat them. */
enum phase {
    PHASE_REMOVE,
    PHASE_MAKE,
    PHASE_OVERWRITE,
    PHASE_APPEND,
    PHASE_STATUS
};

/* What is unpacked ahead and held. The rest is unpacked twice: to check it, then to write it. */
#define MOST_HELD (4 * MIB)

struct content {
    struct buf held;
    struct span block; /* if it is not held */
    size_t size;
};

struct step {
    const struct change *change;
    struct content content;
    char *aside; /* where the old file waits until all has gone well */
    mode_t old_mode;
    bool is_done;
};

struct work {
    struct step *steps; /* by phase, with a folder made before its contents and removed after */
    size_t count;
    struct table removed, made; /* steps by path */
    bool keeps_old_files;
    size_t unpacked; /* bytes so far */
    uint64_t growth; /* of the disk's use, by the large files so far */
};

static enum phase phase_of(const struct change *change)
{
    switch (change->kind) {
    case CHANGE_UNLINK:
    case CHANGE_REMOVE_FOLDER:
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

static int compare_steps(const void *left, const void *right)
{
    const struct change *a = ((const struct step *)left)->change;
    const struct change *b = ((const struct step *)right)->change;
    if (phase_of(a) != phase_of(b))
        return (int)phase_of(a) - (int)phase_of(b);
    if (phase_of(a) == PHASE_REMOVE)
        return strcmp(b->path, a->path);
    bool a_is_folder = a->kind == CHANGE_MAKE_FOLDER, b_is_folder = b->kind == CHANGE_MAKE_FOLDER;
    if (a_is_folder != b_is_folder)
        return b_is_folder - a_is_folder;
    return a_is_folder ? strcmp(a->path, b->path) : (a > b) - (a < b);
}

static const struct step *step_at(const struct table *table, const char *path)
{
    return table_get(table, span_of_text(path));
}

static int unpack(struct work *work, struct span block, struct content *content, struct err *err)
{
    if (!block.size)
        return 0;
    if (decompress_size(block, LIMIT_FILE - work->unpacked, &content->size, err))
        return -1;
    work->unpacked += content->size;
    /* A link's target is always held. */
    if (work->unpacked <= MOST_HELD || content->size < LIMIT_PATH)
        return decompress_block(block, content->size, &content->held, err);
    content->block = block;
    return decompress_stream(block, content->size, NULL, NULL, err);
}

static int write_piece(void *fd, struct span piece, struct err *err)
{
    return file_write_fd(*(int *)fd, piece, err);
}

static int write_content(int fd, const struct content *content, struct err *err)
{
    return content->block.size
               ? decompress_stream(content->block, content->size, write_piece, &fd, err)
               : file_write_fd(fd, buf_span(&content->held), err);
}

static bool is_emptied(const struct work *work, const char *path)
{
    DIR *folder = opendir(path);
    bool is_empty = folder != NULL;
    for (const struct dirent *entry; is_empty && (entry = readdir(folder));) {
        char *inner = path_join(path, entry->d_name);
        is_empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
                   step_at(&work->removed, inner);
        free(inner);
    }
    if (folder)
        closedir(folder);
    return is_empty;
}

/* `found` is NULL if nothing will be there when the change's turn comes. */
static bool fits(const struct work *work, const struct change *change, const struct stat *found)
{
    switch (change->kind) {
    case CHANGE_OVERWRITE:
        return found && S_ISREG(found->st_mode);
    case CHANGE_APPEND:
        return !found || S_ISREG(found->st_mode);
    case CHANGE_REPLACE:
    case CHANGE_UNLINK:
        return !found || !S_ISDIR(found->st_mode);
    case CHANGE_REMOVE_FOLDER:
        return found && S_ISDIR(found->st_mode) && is_emptied(work, change->path);
    case CHANGE_STATUS:
        return found && !(change->sets_mode && S_ISLNK(found->st_mode));
    default:
        return !found;
    }
}

static int check_in_folder(const struct work *work, struct step *step, const char *folder,
                           struct err *err)
{
    const struct change *change = step->change;
    const struct step *maker = step_at(&work->made, folder);
    char real[LIMIT_PATH];
    struct stat found = {0};
    bool is_reachable =
        maker ? maker->change->kind == CHANGE_MAKE_FOLDER
              : !step_at(&work->removed, folder) && realpath(folder, real) && !strcmp(real, folder);
    bool exists = !maker && !step_at(&work->removed, change->path) && !lstat(change->path, &found);
    if (!is_reachable || !fits(work, change, exists ? &found : NULL))
        return err_set(err, "%s has just changed", change->path);
    step->old_mode = found.st_mode & 07777;
    bool is_in_place = exists && phase_of(change) >= PHASE_OVERWRITE;
    if (is_in_place && found.st_uid == geteuid() && change->kind == CHANGE_STATUS)
        return 0;
    if (is_in_place && found.st_uid != geteuid() &&
        (change->sets_mode || change->time == TIME_GIVEN))
        return err_set(err, "%s belongs to another user", change->path);
    const char *written = is_in_place ? change->path : folder;
    return !maker && access(written, W_OK) ? err_system(err, "%s", written) : 0;
}

/* A large result takes room on the disk until it has been applied, so the plain command may fit
 * where this does not. That must show before a file is overwritten. */
static int check_room(struct work *work, const struct step *step, const char *folder,
                      struct err *err)
{
    struct statvfs disk;
    struct stat old;
    if (!step->content.block.size || statvfs(folder, &disk) || !disk.f_blocks)
        return 0;
    bool is_overwritten =
        step->change->kind == CHANGE_OVERWRITE && !lstat(step->change->path, &old);
    uint64_t freed = is_overwritten ? (uint64_t)old.st_blocks * 512 : 0;
    work->growth += step->content.size - MIN_OF(freed, step->content.size);
    if (work->growth > (uint64_t)disk.f_bavail * disk.f_frsize)
        return err_set(err, "the disk has no room for %s", step->change->path);
    return 0;
}

/* Each step is checked against the disk as the steps before it will leave it. */
static int check(struct work *work, struct step *step, struct err *err)
{
    const struct change *change = step->change;
    struct table *table = phase_of(change) == PHASE_REMOVE ? &work->removed : &work->made;
    struct span target = buf_span(&step->content.held);
    if (step_at(table, change->path) ||
        (change->kind == CHANGE_LINK &&
         (!target.size || target.size >= LIMIT_PATH || memchr(target.data, 0, target.size))))
        return err_set(err, "the change to %s is malformed", change->path);
    char *folder = path_parent(change->path);
    bool failed = check_in_folder(work, step, folder, err) || check_room(work, step, folder, err);
    free(folder);
    if (change->kind != CHANGE_STATUS)
        table_put(table, span_of_text(change->path), step);
    work->keeps_old_files |= change->time || change->kind == CHANGE_UNLINK;
    return -failed;
}

/* A command that moves or consumes a file must still find it if it has to be run plainly. */
static int remove_file(const struct work *work, struct step *step)
{
    const char *path = step->change->path;
    if (!work->keeps_old_files)
        return unlink(path) && errno != ENOENT;
    char *folder = path_parent(path);
    while (step_at(&work->removed, folder)) {
        char *above = path_parent(folder);
        free(folder);
        folder = above;
    }
    char *aside = mem_format("%s/.mesh-%d-%td.tmp", folder, getpid(), step - work->steps);
    int error = rename(path, aside) ? errno : 0;
    free(folder);
    if (error)
        free(aside);
    else
        step->aside = aside;
    errno = error;
    return error && error != ENOENT;
}

/* Created as a program does, so that the umask or a default ACL decides the mode. */
static int write_file(const struct step *step, struct err *err)
{
    const struct change *change = step->change;
    int flags = change->kind == CHANGE_OVERWRITE ? O_TRUNC
                : change->kind == CHANGE_APPEND  ? O_CREAT | O_APPEND
                                                 : O_CREAT | O_EXCL;
    int fd = open(change->path, flags | O_WRONLY | O_NOFOLLOW | O_CLOEXEC, change->mode);
    if (fd < 0)
        return err_system(err, "%s", change->path);
    int status = write_content(fd, &step->content, err);
    if (close(fd) && !status)
        status = err_system(err, "close");
    if (status && flags & O_EXCL)
        unlink(change->path);
    return status ? err_wrap(err, "%s", change->path) : 0;
}

static int take_step(const struct work *work, struct step *step, struct err *err)
{
    const struct change *change = step->change;
    enum change_kind kind = change->kind;
    if (((kind == CHANGE_UNLINK || kind == CHANGE_REPLACE) && remove_file(work, step)) ||
        (kind == CHANGE_REMOVE_FOLDER && rmdir(change->path)) ||
        (kind == CHANGE_MAKE_FOLDER && mkdir(change->path, change->mode | 0700)) ||
        (kind == CHANGE_LINK && symlink(buf_text(&step->content.held), change->path)))
        return err_system(err, "%s", change->path);
    if (kind <= CHANGE_APPEND && kind != CHANGE_UNLINK && write_file(step, err))
        return -1;
    step->is_done = true;
    return 0;
}

static void take_back(const struct step *step)
{
    const struct change *change = step->change;
    if (step->is_done && phase_of(change) == PHASE_MAKE)
        remove(change->path);
    if (step->is_done && change->kind == CHANGE_REMOVE_FOLDER && !mkdir(change->path, 0700))
        chmod(change->path, step->old_mode);
    if (step->aside)
        rename(step->aside, change->path);
}

static void set_times(const struct outcome *outcome)
{
    struct stat latest = {.st_mtim.tv_nsec = UTIME_NOW};
    for (size_t i = 0; i < outcome->changes.count; i++) {
        const struct change *change = &outcome->changes.items[i];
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

/* Backwards, since a folder's mode may shut out what it holds. A folder keeps the bits that it
 * inherits. */
static void set_modes(const struct work *work)
{
    for (size_t i = work->count; i--;) {
        const struct change *change = work->steps[i].change;
        struct stat found;
        if (change->sets_mode && phase_of(change) != PHASE_REMOVE && !lstat(change->path, &found) &&
            !S_ISLNK(found.st_mode))
            chmod(change->path,
                  change->mode | (S_ISDIR(found.st_mode) ? found.st_mode & 07000 : 0));
    }
}

static int make_changes(const struct outcome *outcome, const struct work *work, struct err *err)
{
    sigset_t all, before;
    int status = 0;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    for (size_t i = 0; !status && i < work->count; i++)
        status = take_step(work, &work->steps[i], err);
    for (size_t i = work->count; i--;) {
        if (status)
            take_back(&work->steps[i]);
        else if (work->steps[i].aside)
            unlink(work->steps[i].aside);
    }
    /* The checks have shown that these are allowed. Where a file system keeps no modes or times,
     * the plain command would do no better. */
    if (!status) {
        set_times(outcome);
        set_modes(work);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

/* After a failure. The step that failed may have begun. */
static bool left_traces(const struct work *work)
{
    for (size_t i = 0; i < work->count && (!i || work->steps[i - 1].is_done); i++) {
        const struct change *change = work->steps[i].change;
        if (phase_of(change) >= PHASE_OVERWRITE ||
            (change->kind == CHANGE_REPLACE && !work->keeps_old_files))
            return true;
    }
    return false;
}

int outcome_apply(const struct outcome *outcome, struct err *err)
{
    size_t count = outcome->changes.count;
    struct work work = {.steps = mem_new(count * sizeof *work.steps), .count = count};
    struct content out = {0}, errors = {0};
    for (size_t i = 0; i < count; i++)
        work.steps[i].change = &outcome->changes.items[i];
    qsort(work.steps, count, sizeof *work.steps, compare_steps);
    bool failed =
        unpack(&work, outcome->out, &out, err) || unpack(&work, outcome->errors, &errors, err);
    for (struct step *step = work.steps; !failed && step < work.steps + count; step++)
        failed =
            unpack(&work, step->change->content, &step->content, err) || check(&work, step, err);
    bool has_begun = !failed;
    /* Messages come first, as from a compiler, so that SIGPIPE leaves no fresh object. What a
     * failed write means is for the compiler to show. */
    failed = failed || write_content(STDOUT_FILENO, &out, err) ||
             write_content(STDERR_FILENO, &errors, err) || make_changes(outcome, &work, err);
    bool is_in_part = failed && has_begun && (out.size || errors.size || left_traces(&work));
    for (size_t i = 0; i < count; i++) {
        buf_free(&work.steps[i].content.held);
        free(work.steps[i].aside);
    }
    free(work.steps);
    table_free(&work.removed, NULL);
    table_free(&work.made, NULL);
    buf_free(&out.held);
    buf_free(&errors.held);
    return is_in_part ? OUTCOME_IN_PART : -failed;
}
