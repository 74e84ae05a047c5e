/* Turns the use of a path into a logged access with its inode and ctime, or makes the run
 * uncacheable. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "toolchain/tracer/state.h"

#define SETTLE_STEP_NS 500000
#define SETTLE_STEPS 100

static struct stat_result stat_path(const char *path, bool follows)
{
    struct stat status;
    int error = fstatat(AT_FDCWD, path, &status, follows ? 0 : AT_SYMLINK_NOFOLLOW) ? errno : 0;
    return stat_result_of(error, &status);
}

static struct file_stamp stamp_of(const struct stat_result *seen)
{
    return (struct file_stamp){seen->error, seen->device, seen->inode, seen->ctime_ns};
}

static bool is_stamp_of(const struct file_stamp *stamp, const struct stat *file)
{
    return !stamp->error && stamp->device == file->st_dev && stamp->inode == file->st_ino;
}

/* Waits until another change would give the file another ctime. */
static void settle(struct access_log *accesses, const char *path, bool follows,
                   struct stat_result *seen)
{
    for (int step = 0; !seen->error && !ctime_is_settled(seen->ctime_ns); step++) {
        if (seen->ctime_ns > clock_read_ns(CLOCK_REALTIME)) {
            mark_uncacheable(accesses, "%s was changed at a time that lies in the future", path);
            return;
        }
        if (ctime_is_in_seconds(seen->ctime_ns) || step == SETTLE_STEPS) {
            mark_uncacheable(accesses, "%s was changed too recently to tell if it changes again",
                             path);
            return;
        }
        nanosleep(&(struct timespec){0, SETTLE_STEP_NS}, NULL);
        *seen = stat_path(path, follows);
    }
}

/* Its name differs from user to user, and only scratch files go there. */
static bool is_scratch_dir(const char *path, unsigned uses, const struct stat_result *seen)
{
    const char *dir = S_ISDIR(seen->mode) && !(uses & ACCESS_LIST) ? getenv("TMPDIR") : NULL;
    size_t length = dir ? strlen(dir) : 0;
    while (length > 1 && dir[length - 1] == '/')
        length--;
    return length && !strncmp(path, dir, length) && !path[length + strspn(path + length, "/")];
}

/* access_log_add knows /proc and /sys by name, but a symlink may lead there too. */
static bool is_made_by_kernel(const char *path)
{
    struct statfs system;
    return !statfs(path, &system) &&
           (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

static void check_readable(struct tracer *tracer, struct path_access *used,
                           const struct stat_result *seen)
{
    if (seen->error || S_ISDIR(seen->mode))
        return;
    if (!S_ISREG(seen->mode))
        mark_uncacheable(tracer->accesses, "it reads %s, which is a pipe or a device", used->path);
    else if (seen->may_be_virtual && is_made_by_kernel(used->path))
        mark_uncacheable(tracer->accesses, "it uses %s, which differs from run to run", used->path);
}

/* Other programs may add to a directory meanwhile. */
static bool still_holds(const struct file_stamp *stamp, const struct stat_result *seen)
{
    return stamp->error == seen->error && stamp->device == seen->device &&
           stamp->inode == seen->inode &&
           (!S_ISREG(seen->mode) || stamp->ctime_ns == seen->ctime_ns);
}

static bool is_missing(void *accesses, const char *dir)
{
    const struct path_access *used = access_log_find(accesses, dir);
    return (used && used->has_stamp ? used->stamp.error : stat_path(dir, true).error) == ENOENT;
}

static struct path_access *note(struct tracer *tracer, const char *path, unsigned uses,
                                struct stat_result seen, bool is_settled)
{
    struct access_log *accesses = tracer->accesses;
    if (uses & ACCESS_READ && access_log_note_open(accesses, path, getenv("TZ")))
        return NULL;
    if (is_scratch_dir(path, uses, &seen) || descriptors_name_job_server(tracer, path))
        return NULL;
    char dir[LIMIT_PATH];
    if (seen.error == ENOENT && !access_log_find(accesses, path) &&
        access_log_find_missing_dir(accesses, path, is_missing, accesses, dir)) {
        path = dir;
        uses = ACCESS_STAT;
    }
    struct path_access *used = access_log_find(accesses, path);
    unsigned before = used ? used->uses : 0;
    if (!(used = access_log_add(accesses, path, uses)) || before & ACCESS_WRITE)
        return NULL;
    bool follows = uses != ACCESS_LSTAT, has_followed = before & ~ACCESS_LSTAT;
    if (!before || (follows && !has_followed)) {
        if (!is_settled && S_ISREG(seen.mode))
            settle(accesses, path, follows, &seen);
        used->has_stamp = true;
        used->stamp = stamp_of(&seen);
    } else if (follows == has_followed && !still_holds(&used->stamp, &seen)) {
        mark_uncacheable(accesses, "%s changed while it ran", path);
    }
    if (uses & ACCESS_READ)
        check_readable(tracer, used, &seen);
    return used;
}

struct path_access *record_access(struct tracer *tracer, const char *path, unsigned uses)
{
    return note(tracer, path, uses, stat_path(path, uses != ACCESS_LSTAT), false);
}

void record_access_buffered(struct tracer *tracer, const char *path, unsigned uses,
                            const struct stat_result *seen)
{
    struct path_access *used = note(tracer, path, uses, *seen, true);
    if (used && uses & ACCESS_READ && S_ISDIR(seen->mode))
        VEC_PUSH(tracer->opened_dirs, used);
}

bool record_access_listing(struct tracer *tracer, const struct stat *dir)
{
    bool was_opened = false;
    for (size_t i = 0; i < tracer->opened_dirs.count; i++) {
        struct path_access *used = tracer->opened_dirs.items[i];
        if (!is_stamp_of(&used->stamp, dir))
            continue;
        was_opened = true;
        if (used->uses & ACCESS_LIST)
            continue;
        /* From here on, its ctime counts. */
        struct stat_result seen = stat_path(used->path, true);
        /* cargo's is never still, and its names will not count: see rustc_dependency_dirs. */
        if (!tracer->accesses->is_rustc || !text_ends_with(used->path, "/deps"))
            settle(tracer->accesses, used->path, true, &seen);
        if (!still_holds(&used->stamp, &seen))
            mark_uncacheable(tracer->accesses, "%s changed while it ran", used->path);
        used->stamp = stamp_of(&seen);
        access_log_add(tracer->accesses, used->path, ACCESS_LIST);
    }
    return was_opened;
}

static bool is_a_stream(const struct tracer *tracer, const struct file_stamp *stamp)
{
    struct stat file;
    for (int fd = 1; !stamp->error && fd <= 2; fd++)
        if (tracer->streams[fd] && !fstat(fd, &file) && is_stamp_of(stamp, &file))
            return true;
    return false;
}

void record_access_write(struct tracer *tracer, const char *path, unsigned uses, bool follows)
{
    struct access_log *accesses = tracer->accesses;
    access_log_note_create(accesses, path);
    if (record_access_is_written(tracer, path))
        return;
    struct path_access *used = access_log_add(accesses, path, uses);
    if (!used)
        return;
    struct stat_result seen = stat_path(path, false);
    if (used->uses & ACCESS_READ && !used->stamp.error)
        mark_uncacheable(accesses, "it reads %s and then changes it", path);
    used->has_stamp = true;
    used->stamp = stamp_of(&seen);
    if (seen.error)
        return;
    if (uses & ACCESS_TEMP)
        mark_uncacheable(accesses, "it wants to create %s, which exists", path);
    else if (S_ISLNK(seen.mode) && follows)
        mark_uncacheable(accesses, "it writes through the symlink %s", path);
    else if (!S_ISREG(seen.mode) && !S_ISLNK(seen.mode))
        mark_uncacheable(accesses, "it writes to %s, which is a directory, a pipe or a device",
                         path);
    else if (is_a_stream(tracer, &used->stamp))
        mark_uncacheable(accesses, "it writes to %s, where its messages go too", path);
}

bool record_access_is_written(const struct tracer *tracer, const char *path)
{
    const struct path_access *used = access_log_find(tracer->accesses, path);
    return used && used->uses & ACCESS_WRITE;
}

bool record_access_is_written_file(const struct tracer *tracer, const struct stat *file)
{
    for (size_t i = 0; i < tracer->accesses->paths.count; i++) {
        const struct path_access *used = tracer->accesses->paths.items[i];
        struct stat now;
        if (used->uses & ACCESS_WRITE && !lstat(used->path, &now) && file_is_same(&now, file))
            return true;
    }
    return false;
}
