#include "toolchain/sandbox/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"
#include "toolchain/sandbox/shim/shortcut.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

/* By name, since each architecture lacks some. None takes a path or reaches past the sandbox's own
 * namespaces. sendmsg hands the trap descriptor over; no socket can be made to use it on. */
static const char *const allowed[] = {
    "read",
    "write",
    "readv",
    "writev",
    "pread64",
    "pwrite64",
    "preadv",
    "pwritev",
    "lseek",
    "close",
    "close_range",
    "dup",
    "dup2",
    "dup3",
    "pipe",
    "pipe2",
    "fstat",

    "ftruncate",
    "fallocate",
    "fsync",
    "fdatasync",
    "fadvise64",
    "sendfile",
    "copy_file_range",
    "fstatfs",
    "getcwd",
    "umask",
    "sendmsg",
    "mmap",
    "munmap",
    "mremap",
    "mprotect",
    "madvise",
    "msync",
    "brk",
    "poll",
    "ppoll",
    "select",
    "pselect6",
    "futex",
    "nanosleep",
    "clock_nanosleep",
    "sched_yield",
    "rt_sigaction",
    "rt_sigprocmask",
    "rt_sigreturn",
    "rt_sigsuspend",
    "sigaltstack",
    "alarm",
    "restart_syscall",
    "kill",
    "tkill",
    "tgkill",
    "wait4",
    "waitid",
    "exit",
    "exit_group",
    "arch_prctl",
    "set_tid_address",
    "set_robust_list",
    "rseq",
    "getrandom",
    "getpid",
    "getppid",
    "gettid",
    "getpgrp",
    "getpgid",
    "getuid",
    "geteuid",
    "getgid",
    "getegid",
    "getresuid",
    "getresgid",
    "getrlimit",
    "getrusage",
    "times",
    "sched_getaffinity",
    "sched_getscheduler",
    "getpriority",
    "clock_gettime",
    "clock_getres",
    "gettimeofday",
    "time",
    "uname",
    "sysinfo",
};

/* Calls that the C library tries, and does without. */
static const struct {
    const char *name;
    unsigned error;
} declined[] = {
    {"clone3", ENOSYS}, /* its flags are in memory, where they cannot be checked */
    {"openat2", ENOSYS},
    {"fchmodat2", ENOSYS},
};

/* Allowed when (argument & mask) == value. */
static const struct {
    const char *name;
    unsigned argument;
    uint64_t mask, value;
} allowed_if[] = {
    {"newfstatat", 3, AT_EMPTY_PATH, AT_EMPTY_PATH}, /* glibc's fstat */
#ifdef __LP64__
    {"openat", 2, ~(uint64_t)UINT32_MAX, SHORTCUT_PASS},
#endif
    {"statx", 2, AT_EMPTY_PATH, AT_EMPTY_PATH},
    {"prlimit64", 2, UINT64_MAX, 0},   /* reading a limit */
    {"fcntl", 1, UINT32_MAX & ~3U, 0}, /* F_DUPFD, F_GETFD, F_SETFD and F_GETFL */
    {"fcntl", 1, UINT32_MAX, F_SETFL},
    {"fcntl", 1, UINT32_MAX, F_DUPFD_CLOEXEC},
    {"ioctl", 1, UINT32_MAX, FIOCLEX},
    {"ioctl", 1, UINT32_MAX, FIONREAD},
    {"prctl", 0, UINT32_MAX, PR_SET_NAME},
    {"prctl", 0, UINT32_MAX, PR_GET_NAME},
};

static int add_rule(scmp_filter_ctx filter, uint32_t action, const char *name, unsigned count,
                    const struct scmp_arg_cmp *conditions)
{
    int number = seccomp_syscall_resolve_name(name);
    return number < 0 ? 0 : seccomp_rule_add_array(filter, action, number, count, conditions);
}

static int add_rules(scmp_filter_ctx filter)
{
    int status = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    for (size_t i = 0; !status && i < COUNT_OF(allowed); i++)
        status = add_rule(filter, SCMP_ACT_ALLOW, allowed[i], 0, NULL);
    for (size_t i = 0; !status && i < COUNT_OF(declined); i++)
        status = add_rule(filter, SCMP_ACT_ERRNO(declined[i].error), declined[i].name, 0, NULL);
    for (size_t i = 0; !status && i < COUNT_OF(allowed_if); i++) {
        struct scmp_arg_cmp condition = {allowed_if[i].argument, SCMP_CMP_MASKED_EQ,
                                         allowed_if[i].mask, allowed_if[i].value};
        status = add_rule(filter, SCMP_ACT_ALLOW, allowed_if[i].name, 1, &condition);
    }
    return status;
}

int filter_build(struct buf *program, struct err *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_NOTIFY);
    if (!filter)
        return err_set(err, "this kernel has no seccomp notification");
    int fd = memfd_create("filter", MFD_CLOEXEC), status = 0;
    if (fd < 0 || add_rules(filter) || seccomp_export_bpf(filter, fd) || lseek(fd, 0, SEEK_SET) ||
        file_read_fd(fd, 64 * KIB, program, NULL))
        status = err_set(err, "cannot compile the system call filter");
    if (fd >= 0)
        close(fd);
    seccomp_release(filter);
    return status;
}

int filter_install(struct span program)
{
    struct sock_fprog code = {(unsigned short)(program.size / sizeof(struct sock_filter)),
                              (struct sock_filter *)program.data};
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                      flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &code);
    if (fd < 0 && errno == EINVAL) /* before Linux 5.19 */
        fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &code);
    return (int)fd;
}

void filter_name_call(int number, char *out, size_t capacity)
{
    char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    if (name)
        text_copy(out, capacity, name);
    else
        text_format(out, capacity, "number %d", number);
    free(name);
}
