#include "toolchain/sandbox/other_calls.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "toolchain/sandbox/filter.h"
#include "toolchain/sandbox/labels.h"

static const struct terminal *terminal_behind(const struct trap *trap, int fd)
{
    const struct run *run = &trap->sandbox->run;
    struct stat asked, stream;
    char link[64];
    text_format(link, sizeof link, "%ld/fd/%d", trap_proc_id(trap), fd);
    for (size_t i = 0; i < COUNT_OF(run->streams); i++)
        if (run->task.terminals[i].is_terminal &&
            !fstatat(trap->sandbox->confinement.proc_fd, link, &asked, 0) &&
            !fstat(run->streams[i], &stream) && asked.st_dev == stream.st_dev &&
            asked.st_ino == stream.st_ino)
            return &run->task.terminals[i];
    return NULL;
}

/* Compilers colour and wrap their messages by the terminal at home. The sandbox has none, but
 * answers for it. */
static int control_device(struct trap *trap)
{
    static const uint8_t settings[sizeof(struct termios2)];
    unsigned request = (unsigned)trap->call.data.args[1];
    if (request != TCGETS && request != TCGETS2 && request != TIOCGWINSZ)
        return run_unfit(trap->sandbox, "it used the ioctl %#x", request);
    const struct terminal *terminal = terminal_behind(trap, (int)trap->call.data.args[0]);
    if (!terminal)
        return trap_fail(trap, ENOTTY);
    uint16_t window[4] = {terminal->rows, terminal->columns};
    struct span answer = request == TIOCGWINSZ ? span_of(window, sizeof window)
                         : request == TCGETS   ? span_of(settings, sizeof(struct termios))
                                               : span_of(settings, sizeof settings);
    return trap_write(trap, trap->call.data.args[2], answer) ? trap_return(trap, 0)
                                                             : trap_fail(trap, EFAULT);
}

/* Appends the names from byte `at` on while they fit, and returns where it stopped. */
static size_t write_records(struct span names, size_t at, size_t room, struct buf *records)
{
    while (at < names.size) {
        const char *name = (const char *)names.data + at + 1;
        size_t name_size = strlen(name) + 1, header = offsetof(struct dirent64, d_name);
        size_t size = (header + name_size + 7) / 8 * 8;
        if (records->size + size > room)
            break;
        struct dirent64 record = {.d_ino = at + 1,
                                  .d_off = (off64_t)(at + name_size + 1),
                                  .d_reclen = (unsigned short)size,
                                  .d_type = names.data[at]};
        memcpy(record.d_name, name, name_size);
        buf_append(records, &record, size);
        at += name_size + 1;
    }
    return at;
}

static bool has_touched_child(const struct run *run, const struct entry *folder)
{
    for (size_t i = 0; i < run->touches.count; i++)
        if (run->touches.items[i].entry->parent == folder)
            return true;
    return false;
}

static int borrow_descriptor(const struct trap *trap, int fd)
{
    int process = (int)syscall(SYS_pidfd_open, trap->call.pid, 0);
    int borrowed = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    if (process >= 0)
        close(process);
    return borrowed;
}

/* Answered from the origin's listing, which gives its order and needs nothing placed. The
 * descriptor's offset holds the position. */
static int list_folder(struct trap *trap)
{
    struct sandbox *sandbox = trap->sandbox;
    struct entry *folder = trap_entry_of(trap, (int)trap->call.data.args[0]);
    if (!folder)
        return run_unfit(sandbox, "it lists a folder that has no path");
    if (resolve_is_touched(sandbox, folder))
        return 0;
    if (has_touched_child(&sandbox->run, folder))
        return run_unfit(sandbox, "it lists %s after writing there", folder->path);
    if (resolve_listing(sandbox, folder))
        return -1;
    labels_note(sandbox, folder, folder->path, PROBE_LIST);
    struct buf records = {0};
    int fd = borrow_descriptor(trap, (int)trap->call.data.args[0]);
    off_t at = fd < 0 ? -1 : lseek(fd, 0, SEEK_CUR);
    bool is_served =
        at == 0 || (at > 0 && (size_t)at <= folder->names.size && !folder->names.data[at - 1] &&
                    ((size_t)at == folder->names.size || folder->names.data[at + 1]));
    if (is_served) {
        size_t room = (unsigned)trap->call.data.args[2];
        size_t next = write_records(buf_span(&folder->names), (size_t)at, room, &records);
        is_served = (records.size || next == folder->names.size) &&
                    lseek(fd, (off_t)next, SEEK_SET) == (off_t)next &&
                    trap_write(trap, trap->call.data.args[1], buf_span(&records));
    }
    if (fd >= 0)
        close(fd);
    trap_return(trap, (int64_t)records.size);
    buf_free(&records);
    return is_served ? 0 : run_unfit(sandbox, "it lists %s in an unusual way", folder->path);
}

/* Flags are passed by value, so unlike a path they cannot change after this check. */
static int spawn(struct trap *trap, uint64_t flags)
{
    uint64_t usual = CSIGNAL | CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_VFORK |
                     CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID |
                     CLONE_CHILD_CLEARTID | CLONE_CHILD_SETTID;
    if (flags & ~usual)
        return run_unfit(trap->sandbox, "it asked for namespaces or the like");
    if (++trap->sandbox->run.spawned > LIMIT_TASK_PROCESSES)
        return run_unfit(trap->sandbox, "it started more than %d processes", LIMIT_TASK_PROCESSES);
    return 0;
}

static int refuse(struct trap *trap)
{
    char name[64];
    filter_name_call(trap->call.data.nr, name, sizeof name);
    return run_unfit(trap->sandbox, "it used the system call %s", name);
}

static int change_mode(struct trap *trap)
{
    const struct entry *entry = trap_entry_of(trap, (int)trap->call.data.args[0]);
    return entry && resolve_is_touched(trap->sandbox, entry) ? 0 : refuse(trap);
}

/* Compilers raise these for themselves. */
static int set_limit(struct trap *trap, uint64_t process, uint64_t resource)
{
    return !process && (resource == RLIMIT_STACK || resource == RLIMIT_NOFILE) ? 0 : refuse(trap);
}

/* A lock on a bound file would be felt outside, and a task has its files to itself anyway. */
static int control_file(struct trap *trap, uint64_t command)
{
    return command == F_SETLK || command == F_SETLKW ? trap_return(trap, 0) : refuse(trap);
}

void other_calls_handle(struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    switch (trap->call.data.nr) {
#ifdef SYS_fork
    case SYS_fork:
    case SYS_vfork:
        spawn(trap, 0);
        break;
#endif
    case SYS_clone:
        spawn(trap, args[0]);
        break;
    case SYS_ioctl:
        control_device(trap);
        break;
    case SYS_fcntl:
        control_file(trap, args[1]);
        break;
    case SYS_flock:
        trap_return(trap, 0);
        break;
    case SYS_getdents64:
        list_folder(trap);
        break;
    case SYS_fchdir:
        trap->sandbox->run.cwd = NULL;
        break;
    case SYS_fchmod:
        change_mode(trap);
        break;
    case SYS_prlimit64:
        set_limit(trap, args[0], args[1]);
        break;
    default:
        refuse(trap);
    }
}
