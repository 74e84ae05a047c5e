#include "toolchain/tracer/record_access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"

#define SETTLE_STEP_NS 500000
#define SETTLE_STEPS 100

static struct sighting sight(const char *path, bool follows)
{
    struct stat status;
    int error = fstatat(AT_FDCWD, path, &status, follows ? 0 : AT_SYMLINK_NOFOLLOW) ? errno : 0;
    return sighting_of(error, &status);
}

static struct stamp stamp_of(const struct sighting *seen)
{
    return (struct stamp){seen->error, seen->device, seen->inode, seen->ctime_ns};
}

static bool is_stamp_of(const struct stamp *stamp, const struct stat *file)
{
    return !stamp->error && stamp->device == file->st_dev && stamp->inode == file->st_ino;
}

/* Waits until another change would give the file another ctime. */
static void settle(struct trace *trace, const char *path, bool follows, struct sighting *seen)
{
    for (int step = 0; !seen->error && !ctime_is_settled(seen->ctime_ns); step++) {
        if (seen->ctime_ns > clock_read_ns(CLOCK_REALTIME)) {
            trace_spoil(trace, "%s was changed at a time that lies in the future", path);
            return;
        }
        if (ctime_is_in_seconds(seen->ctime_ns) || step == SETTLE_STEPS) {
            trace_spoil(trace, "%s was changed too recently to tell if it changes again", path);
            return;
        }
        nanosleep(&(struct timespec){0, SETTLE_STEP_NS}, NULL);
        *seen = sight(path, follows);
    }
}

/* Its name differs from user to user, and only scratch files go there. */
static bool is_scratch_dir(const char *path, unsigned uses, const struct sighting *seen)
{
    const char *dir = S_ISDIR(seen->mode) && !(uses & PROBE_LIST) ? getenv("TMPDIR") : NULL;
    size_t length = dir ? strlen(dir) : 0;
    while (length > 1 && dir[length - 1] == '/')
        length--;
    return length && !strncmp(path, dir, length) && !path[length + strspn(path + length, "/")];
}

/* trace_note knows /proc and /sys by name, but a link may lead there too. */
static bool is_made_by_kernel(const char *path)
{
    struct statfs system;
    return !statfs(path, &system) &&
           (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

static void check_readable(struct witness *witness, struct probe *probe,
                           const struct sighting *seen)
{
    if (seen->error || S_ISDIR(seen->mode))
        return;
    if (!S_ISREG(seen->mode))
        trace_spoil(witness->trace, "it reads %s, which is a pipe or a device", probe->path);
    else if (seen->may_be_virtual && is_made_by_kernel(probe->path))
        trace_spoil(witness->trace, "it uses %s, which differs from run to run", probe->path);
}

/* Other programs may add to a directory meanwhile. */
static bool still_holds(const struct stamp *stamp, const struct sighting *seen)
{
    return stamp->error == seen->error && stamp->device == seen->device &&
           stamp->inode == seen->inode &&
           (!S_ISREG(seen->mode) || stamp->ctime_ns == seen->ctime_ns);
}

static struct probe *note(struct witness *witness, const char *path, unsigned uses,
                          struct sighting seen, bool is_settled)
{
    struct trace *trace = witness->trace;
    if (uses & PROBE_READ && trace_note_opening(trace, path, getenv("TZ")))
        return NULL;
    if (is_scratch_dir(path, uses, &seen))
        return NULL;
    struct probe *probe = trace_find(trace, path);
    unsigned before = probe ? probe->uses : 0;
    if (!(probe = trace_note(trace, path, uses)) || before & PROBE_WRITE)
        return NULL;
    bool follows = uses != PROBE_LINK, has_followed = before & ~PROBE_LINK;
    if (!before || (follows && !has_followed)) {
        if (!is_settled && S_ISREG(seen.mode))
            settle(trace, path, follows, &seen);
        probe->has_stamp = true;
        probe->stamp = stamp_of(&seen);
    } else if (follows == has_followed && !still_holds(&probe->stamp, &seen)) {
        trace_spoil(trace, "%s changed while it ran", path);
    }
    if (uses & PROBE_READ)
        check_readable(witness, probe, &seen);
    return probe;
}

struct probe *probes_look(struct witness *witness, const char *path, unsigned uses)
{
    return note(witness, path, uses, sight(path, uses != PROBE_LINK), false);
}

void probes_adopt(struct witness *witness, const char *path, unsigned uses,
                  const struct sighting *seen)
{
    struct probe *probe = note(witness, path, uses, *seen, true);
    if (probe && uses & PROBE_READ && S_ISDIR(seen->mode))
        VEC_PUSH(witness->opened_dirs, probe);
}

bool probes_list(struct witness *witness, const struct stat *dir)
{
    bool was_opened = false;
    for (size_t i = 0; i < witness->opened_dirs.count; i++) {
        struct probe *probe = witness->opened_dirs.items[i];
        if (!is_stamp_of(&probe->stamp, dir))
            continue;
        was_opened = true;
        if (probe->uses & PROBE_LIST)
            continue;
        /* From here on, its ctime counts. */
        struct sighting seen = sight(probe->path, true);
        settle(witness->trace, probe->path, true, &seen);
        if (!still_holds(&probe->stamp, &seen))
            trace_spoil(witness->trace, "%s changed while it ran", probe->path);
        probe->stamp = stamp_of(&seen);
        trace_note(witness->trace, probe->path, PROBE_LIST);
    }
    return was_opened;
}

static bool is_a_stream(const struct witness *witness, const struct stamp *stamp)
{
    struct stat file;
    for (int fd = 1; !stamp->error && fd <= 2; fd++)
        if (witness->streams[fd] && !fstat(fd, &file) && is_stamp_of(stamp, &file))
            return true;
    return false;
}

void probes_write(struct witness *witness, const char *path, unsigned uses, bool follows)
{
    struct trace *trace = witness->trace;
    if (probes_is_written(witness, path))
        return;
    struct probe *probe = trace_note(trace, path, uses);
    if (!probe)
        return;
    struct sighting seen = sight(path, false);
    if (probe->uses & PROBE_READ && !probe->stamp.error)
        trace_spoil(trace, "it reads %s and then changes it", path);
    probe->has_stamp = true;
    probe->stamp = stamp_of(&seen);
    if (seen.error)
        return;
    if (uses & PROBE_SCRATCH)
        trace_spoil(trace, "it wants to create %s, which exists", path);
    else if (S_ISLNK(seen.mode) && follows)
        trace_spoil(trace, "it writes through the link %s", path);
    else if (!S_ISREG(seen.mode) && !S_ISLNK(seen.mode))
        trace_spoil(trace, "it writes to %s, which is a directory, a pipe or a device", path);
    else if (is_a_stream(witness, &probe->stamp))
        trace_spoil(trace, "it writes to %s, where its messages go too", path);
}

bool probes_is_written(const struct witness *witness, const char *path)
{
    const struct probe *probe = trace_find(witness->trace, path);
    return probe && probe->uses & PROBE_WRITE;
}

bool probes_is_written_file(const struct witness *witness, const struct stat *file)
{
    for (size_t i = 0; i < witness->trace->probes.count; i++) {
        const struct probe *probe = witness->trace->probes.items[i];
        struct stat now;
        if (probe->uses & PROBE_WRITE && !lstat(probe->path, &now) && now.st_dev == file->st_dev &&
            now.st_ino == file->st_ino)
            return true;
    }
    return false;
}
