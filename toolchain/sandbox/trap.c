#include "toolchain/sandbox/trap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "toolchain/sandbox/ptrace.h"
#include "toolchain/sandbox/syscall_table.h"

/* Every process id here is the task's, so one that was reused since the trap does no harm. */

int trap_fail(struct trap *trap, int error)
{
    trap->reply.flags = 0;
    trap->reply.error = -error;
    return 0;
}

int trap_return(struct trap *trap, int64_t value)
{
    trap->reply.flags = 0;
    trap->reply.val = value;
    return 0;
}

int trap_answer(struct trap *trap, uint64_t address, struct span bytes, int64_t value)
{
    return trap_write(trap, address, bytes) ? trap_return(trap, value) : trap_fail(trap, EFAULT);
}

struct ptracee *trap_process(const struct trap *trap, pid_t pid)
{
    const struct ptracer *ptracer = &trap->sandbox->run.ptracer;
    const struct ptracee *thread = pid ? ptrace_find(ptracer, pid) : trap->caller;
    return thread ? ptrace_find(ptracer, thread->process) : NULL;
}

int trap_refuse(struct trap *trap)
{
    char name[64];
    filter_name_call(trap->call.data.nr, name, sizeof name);
    return run_fall_back(trap->sandbox, "it used the system call %s", name);
}

int trap_return_file(struct trap *trap, int fd, int flags, const char *path)
{
    struct seccomp_notif_addfd gift = {
        .id = trap->call.id, .srcfd = (uint32_t)fd, .newfd_flags = flags & O_CLOEXEC};
    int number = fd < 0 ? -1 : ioctl(trap->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    if (fd >= 0)
        close(fd);
    return number < 0 ? run_fall_back(trap->sandbox, "%s cannot be opened on a peer", path)
                      : trap_return(trap, number);
}

static struct iovec remote(uint64_t address, size_t size)
{
    return (struct iovec){(void *)(uintptr_t)address, size}; /* NOLINT(performance-no-int-to-ptr) */
}

bool trap_read_text(const struct trap *trap, uint64_t address, char out[LIMIT_PATH])
{
    /* Most paths are short, and a read must not run into a page that is not mapped. */
    for (size_t have = 0; have < LIMIT_PATH;) {
        size_t size = MIN_OF(4096 - (address + have) % 4096, MIN_OF(LIMIT_PATH - have, 256));
        struct iovec here = {out + have, size}, there = remote(address + have, size);
        if (process_vm_readv((pid_t)trap->call.pid, &here, 1, &there, 1, 0) != (ssize_t)size)
            return false;
        if (memchr(out + have, '\0', size))
            return true;
        have += size;
    }
    return false;
}

bool trap_read(const struct trap *trap, uint64_t address, void *out, size_t size)
{
    struct iovec here = {out, size}, there = remote(address, size);
    return process_vm_readv((pid_t)trap->call.pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

bool trap_write(const struct trap *trap, uint64_t address, struct span bytes)
{
    struct iovec here = {(void *)bytes.data, bytes.size}, there = remote(address, bytes.size);
    return process_vm_writev((pid_t)trap->call.pid, &here, 1, &there, 1, 0) == (ssize_t)bytes.size;
}

long trap_proc_id(const struct trap *trap)
{
    if (trap->sandbox->namespaces.has_own_proc)
        return trap->call.pid;
    char path[48];
    struct buf about = {0};
    int process = (int)syscall(SYS_pidfd_open, trap->call.pid, 0);
    if (process < 0)
        return 0;
    text_format(path, sizeof path, "/proc/self/fdinfo/%d", process);
    const char *line =
        file_read(path, 64 * KIB, &about, NULL) ? NULL : strstr(buf_text(&about), "\nPid:");
    long id = line ? strtol(line + strlen("\nPid:"), NULL, 10) : 0;
    buf_free(&about);
    close(process);
    return id;
}

bool trap_read_proc_link(const struct trap *trap, const char *name, char out[LIMIT_PATH])
{
    const struct namespaces *namespaces = &trap->sandbox->namespaces;
    char link[64];
    text_format(link, sizeof link, "%ld/%s", trap_proc_id(trap), name);
    ssize_t length = readlinkat(namespaces->proc_fd, link, out, LIMIT_PATH - 1);
    out[length > 0 ? length : 0] = '\0';
    if (!path_is_within(out, namespaces->root_path) || text_ends_with(out, " (deleted)"))
        return false;
    const char *inside = out + strlen(namespaces->root_path);
    return text_copy(out, LIMIT_PATH, *inside ? inside : "/");
}

int trap_borrow(const struct trap *trap, int fd)
{
    int process = (int)syscall(SYS_pidfd_open, trap->call.pid, 0);
    if (process < 0) /* a thread, which has a descriptor from Linux 6.9 on */
        process = (int)syscall(SYS_pidfd_open, trap->call.pid, O_EXCL);
    int borrowed = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    if (process >= 0)
        close(process);
    return borrowed;
}

bool trap_stat(const struct trap *trap, int fd, struct stat *status)
{
    char link[64];
    text_format(link, sizeof link, "%ld/fd/%d", trap_proc_id(trap), fd);
    return !fstatat(trap->sandbox->namespaces.proc_fd, link, status, 0);
}

struct input_entry *trap_entry_of(const struct trap *trap, int fd)
{
    char name[32], path[LIMIT_PATH];
    if (fd == AT_FDCWD && trap->sandbox->run.cwd)
        return trap->sandbox->run.cwd;
    text_format(name, sizeof name, "fd/%d", fd);
    if (!trap_read_proc_link(trap, fd == AT_FDCWD ? "cwd" : name, path))
        return NULL;
    return input_tree_find(&trap->sandbox->tree, path);
}

bool trap_is_run_by(const struct trap *trap, const char *name)
{
    char program[LIMIT_PATH];
    return trap_read_proc_link(trap, "exe", program) && !strcmp(path_name(program), name);
}
