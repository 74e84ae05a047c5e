/* The few paths in /dev, /proc and /sys that a generic task may use remotely. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/word_list.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/ptrace.h"
#include "toolchain/sandbox/stdin.h"
#include "toolchain/sandbox/sys.h"

static int number_after(const char *path, const char *prefix)
{
    if (!text_starts_with(path, prefix))
        return -1;
    const char *digits = path + strlen(prefix);
    size_t length = strspn(digits, "0123456789");
    return length && length < 8 && !digits[length] ? (int)strtol(digits, NULL, 10) : -1;
}

int pseudo_fs_descriptor(const char *path)
{
    static const char *const streams[] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    for (size_t fd = 0; fd < COUNT_OF(streams); fd++)
        if (!strcmp(path, streams[fd]))
            return (int)fd;
    return MAX_OF(number_after(path, "/dev/fd/"), number_after(path, "/proc/self/fd/"));
}

bool pseudo_fs_lacks(const char *path)
{
    return word_is_in(path, "/sys/fs/selinux /selinux /proc/sys/crypto/fips_enabled");
}

/* What libraries read to tune themselves. A tool that was asked to show one of these files, such as
 * cat, opens it without O_CLOEXEC. */
static bool is_tuning_query(struct sandbox *sandbox, const struct trap *trap, const char *path,
                            int flags)
{
    if (!strcmp(path, "/proc/self/maps"))
        return flags & O_CLOEXEC;
    /* Without the list of processors, the C library tries this and then asks the kernel. */
    if (!strcmp(path, "/proc/stat"))
        return sandbox->run.last_cpu_query == (pid_t)trap->call.pid;
    if (word_is_in(path, "/proc/sys/kernel/ngroups_max /proc/sys/kernel/cap_last_cap "
                         "/sys/devices/system/cpu/online /sys/devices/system/cpu/possible"))
        return flags & O_CLOEXEC;
    return pseudo_fs_lacks(path);
}

/* A file with a name is opened afresh, as the kernel would. */
static int reopen_file(struct sandbox *sandbox, const struct input_entry *entry, int flags)
{
    struct resolution found;
    enum path_use use = (flags & O_ACCMODE) == O_RDONLY ? USE_READ
                        : (flags & (O_ACCMODE | O_APPEND | O_TRUNC)) == (O_WRONLY | O_APPEND)
                            ? USE_APPEND
                            : USE_MODIFY;
    if (!entry || path_resolve(sandbox, sandbox->tree.root, entry->path, false, use, &found) ||
        found.error || found.kind != FACT_FILE)
        return -1;
    return materialize_open(sandbox, entry,
                            (flags & (O_ACCMODE | O_APPEND | O_TRUNC)) | O_NONBLOCK);
}

/* It grants no access that the descriptor lacks. */
static int reopen(struct sandbox *sandbox, struct trap *trap, int number, int flags)
{
    struct stat status;
    int fd = caller_dup_fd(trap, number);
    if (fd < 0)
        return -1;
    int held = fcntl(fd, F_GETFL);
    bool is_allowed = !(held & O_PATH) && !fstat(fd, &status) &&
                      !(flags & O_TRUNC && (flags & O_ACCMODE) == O_RDONLY) &&
                      ((held & O_ACCMODE) == O_RDWR || (held & O_ACCMODE) == (flags & O_ACCMODE));
    const struct input_entry *entry =
        is_allowed && S_ISREG(status.st_mode) ? caller_entry(sandbox, trap, number) : NULL;
    if (is_allowed && stdin_is_other(sandbox, &status))
        is_allowed = !run_fall_back(sandbox, "it uses an inherited descriptor");
    if (is_allowed && stdin_is(sandbox, &status))
        is_allowed = !stdin_want(sandbox, true);
    if (is_allowed && !S_ISREG(status.st_mode))
        return fd;
    int again = !is_allowed ? -1
                : entry     ? reopen_file(sandbox, entry, flags)
                            : materialize_reopen(fd, flags & (O_ACCMODE | O_APPEND | O_TRUNC));
    close(fd);
    return again;
}

/* What follows /proc/self/, or the number of one of the task's processes. NULL for other paths. */
static const char *own_proc_name(struct sandbox *sandbox, const struct trap *trap, const char *path,
                                 pid_t *pid)
{
    char *end = NULL;
    if (!sandbox->run.task.is_generic || !text_starts_with(path, "/proc/"))
        return NULL;
    path += strlen("/proc/");
    *pid = (pid_t)trap->call.pid;
    if (text_starts_with(path, "self/"))
        return path + strlen("self/");
    *pid = (pid_t)strtol(path, &end, 10);
    return *end == '/' && ptrace_has_ever_had(&sandbox->run.ptracer, *pid) ? end + 1 : NULL;
}

static bool is_thread_status(const char *name)
{
    const char *id = text_starts_with(name, "task/") ? name + strlen("task/") : "";
    return strspn(id, "0123456789") && !strcmp(id + strspn(id, "0123456789"), "/status");
}

/* What tells of the process alone. A directory of /proc would lead out of the sandbox, so the lists
 * of threads and descriptors are the sandbox's own. Returns -1 for any other name. */
static int open_own_proc(struct sandbox *sandbox, struct trap *trap, pid_t pid, const char *name)
{
    char path[LIMIT_PATH];
    bool is_plain =
        is_thread_status(name) || word_is_in(name, "auxv cmdline comm environ maps smaps statm");
    bool is_threads = word_is_in(name, "task task/");
    if (is_threads)
        sandbox->run.threads_listed_of = pid;
    if (is_threads || (!strcmp(name, "fd") && pid == (pid_t)trap->call.pid))
        return materialize_open(
            sandbox, input_tree_find(&sandbox->tree, is_threads ? PROC_THREADS_DIR : PROC_FDS_DIR),
            O_RDONLY | O_DIRECTORY);
    if (!strcmp(name, "exe") && pid == (pid_t)trap->call.pid &&
        caller_proc_link(sandbox, trap, name, path))
        return reopen_file(sandbox, input_tree_find(&sandbox->tree, path), O_RDONLY);
    text_format(path, sizeof path, "%d/%s", pid, name);
    return is_plain ? openat(sandbox->namespaces.proc_fd, path, O_RDONLY | O_CLOEXEC) : -1;
}

/* libselinux looks for its file system in the first. bash opens and closes the second. */
static bool may_be_empty(struct sandbox *sandbox, const struct trap *trap, const char *path,
                         int flags)
{
    return (!strcmp(path, "/proc/filesystems") && flags & O_CLOEXEC) ||
           (!strcmp(path, "/dev/tty") && flags & O_NONBLOCK && caller_is(sandbox, trap, "bash"));
}

bool pseudo_fs_open(struct sandbox *sandbox, struct trap *trap, const char *path, int flags)
{
    int number = pseudo_fs_descriptor(path);
    pid_t pid;
    const char *name =
        (flags & O_ACCMODE) == O_RDONLY ? own_proc_name(sandbox, trap, path, &pid) : NULL;
    int own = name ? open_own_proc(sandbox, trap, pid, name) : -1;
    if (own >= 0) {
        caller_give_file(sandbox, trap, own, flags, path);
    } else if (number >= 0) {
        mark_uncacheable(&sandbox->run.accesses, "it opens %s", path);
        caller_give_file(sandbox, trap, reopen(sandbox, trap, number, flags), flags, path);
    } else if (may_be_empty(sandbox, trap, path, flags)) {
        const struct input_entry *empty = input_tree_find(&sandbox->tree, "/dev/null");
        caller_give_file(sandbox, trap, materialize_open(sandbox, empty, O_RDONLY), flags, path);
    } else if (is_tuning_query(sandbox, trap, path, flags)) {
        sandbox->run.last_cpu_query =
            text_starts_with(path, "/sys/devices/") ? (pid_t)trap->call.pid : 0;
        trap_fail(trap, ENOENT);
    } else {
        return false;
    }
    return true;
}
