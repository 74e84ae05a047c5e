#include "toolchain/sandbox/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/sandbox/place.h"
#include "toolchain/sandbox/resolve.h"

static int number_after(const char *path, const char *prefix)
{
    if (!text_starts_with(path, prefix))
        return -1;
    const char *digits = path + strlen(prefix);
    size_t length = strspn(digits, "0123456789");
    return length && length < 8 && !digits[length] ? (int)strtol(digits, NULL, 10) : -1;
}

int machine_descriptor(const char *path)
{
    static const char *const streams[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    for (size_t fd = 0; fd < COUNT_OF(streams); fd++)
        if (!strcmp(path, streams[fd]))
            return (int)fd;
    return MAX_OF(number_after(path, "/dev/fd/"), number_after(path, "/proc/self/fd/"));
}

bool machine_lacks(const char *path)
{
    return !strcmp(path, "/sys/fs/selinux") || !strcmp(path, "/selinux") ||
           !strcmp(path, "/proc/sys/crypto/fips_enabled");
}

static bool is_run_by(const struct trap *trap, const char *name)
{
    char program[LIMIT_PATH];
    return trap_read_proc_link(trap, "exe", program) && !strcmp(path_name(program), name);
}

/* What libraries read to tune themselves. A tool that was asked to show one of these files, such as
 * cat, opens it without O_CLOEXEC. */
static bool is_probe(const struct trap *trap, const char *path, int flags)
{
    static const char *const probes[] = {
        "/proc/sys/kernel/ngroups_max", "/sys/devices/system/cpu/online",
        "/sys/devices/system/cpu/possible", "/proc/sys/kernel/cap_last_cap"};
    if (!strcmp(path, "/proc/self/maps"))
        return flags & O_CLOEXEC || is_run_by(trap, "grep") || is_run_by(trap, "diff") ||
               is_run_by(trap, "cmp");
    if (!strcmp(path, "/proc/self/fd"))
        return is_run_by(trap, "xargs") || is_run_by(trap, "find");
    /* Without the list of processors, the C library tries this and then asks the kernel. */
    if (!strcmp(path, "/proc/stat"))
        return trap->sandbox->run.last_prober == (pid_t)trap->call.pid;
    for (size_t i = 0; flags & O_CLOEXEC && i < COUNT_OF(probes); i++)
        if (!strcmp(path, probes[i]))
            return true;
    return machine_lacks(path);
}

/* A file with a name is opened afresh, as the kernel would. */
static int reopen_file(struct trap *trap, const struct entry *entry, int flags)
{
    struct sandbox *sandbox = trap->sandbox;
    struct found found;
    enum use use = (flags & O_ACCMODE) == O_RDONLY ? USE_READ
                   : flags & O_APPEND              ? USE_APPEND
                                                   : USE_MODIFY;
    if (resolve(sandbox, sandbox->view.root, entry->path, false, use, &found) || found.error ||
        found.kind != FACT_FILE)
        return -1;
    return place_open(sandbox, entry, (flags & (O_ACCMODE | O_APPEND | O_TRUNC)) | O_NONBLOCK);
}

/* It grants no access that the descriptor lacks. */
static int reopen(struct trap *trap, int number, int flags)
{
    struct stat status;
    int fd = trap_borrow(trap, number);
    if (fd < 0)
        return -1;
    int held = fcntl(fd, F_GETFL);
    bool is_allowed = !(held & O_PATH) && !fstat(fd, &status) &&
                      !(flags & O_TRUNC && (flags & O_ACCMODE) == O_RDONLY) &&
                      ((held & O_ACCMODE) == O_RDWR || (held & O_ACCMODE) == (flags & O_ACCMODE));
    const struct entry *entry =
        is_allowed && S_ISREG(status.st_mode) ? trap_entry_of(trap, number) : NULL;
    /* The task's own output has no name, and is only ever appended to. */
    if (is_allowed && !entry &&
        (!S_ISREG(status.st_mode) || (held & O_APPEND && (flags & O_ACCMODE) == O_WRONLY)))
        return fd;
    close(fd);
    return entry ? reopen_file(trap, entry, flags) : -1;
}

/* libselinux looks for its file system in the first. bash opens and closes the second. */
static bool may_be_empty(const struct trap *trap, const char *path, int flags)
{
    return (!strcmp(path, "/proc/filesystems") && flags & O_CLOEXEC) ||
           (!strcmp(path, "/dev/tty") && flags & O_NONBLOCK && is_run_by(trap, "bash"));
}

bool machine_open(struct trap *trap, const char *path, int flags)
{
    struct sandbox *sandbox = trap->sandbox;
    int number = machine_descriptor(path);
    if (number >= 0) {
        trace_spoil(&sandbox->run.trace, "it opens %s", path);
        trap_return_file(trap, reopen(trap, number, flags), flags, path);
    } else if (may_be_empty(trap, path, flags)) {
        const struct entry *empty = view_find(&sandbox->view, "/dev/null");
        trap_return_file(trap, place_open(sandbox, empty, O_RDONLY), flags, path);
    } else if (is_probe(trap, path, flags)) {
        sandbox->run.last_prober =
            text_starts_with(path, "/sys/devices/") ? (pid_t)trap->call.pid : 0;
        trap_fail(trap, ENOENT);
    } else {
        return false;
    }
    return true;
}
