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
 * namespaces. sendmsg hands the trap descriptor over; no socket can be connected to use it on. */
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

/* The supervisor has a say in this for a general task. */
static const char *const allowed_to_compilers[] = {"fstat"};

static const char *const allowed_to_general[] = {
    "preadv2",
    "pwritev2",
    "splice",
    "tee",
    "epoll_create",
    "epoll_create1",
    "epoll_ctl",
    "epoll_wait",
    "epoll_pwait",
    "eventfd2",
    "signalfd4",
    "timerfd_create",
    "timerfd_settime",
    "timerfd_gettime",
    "timer_create",
    "timer_settime",
    "timer_gettime",
    "timer_delete",
    "setitimer",
    "getitimer",
    "pause",
    "rt_sigtimedwait",
    "rt_sigpending",
    "sendto",
    "recvfrom",
    "recvmsg",
    "shutdown",
    "getsockname",
    "getpeername",
    "getsockopt",
    "getsid",
    "capget",
    "sched_getparam",
    "sched_get_priority_min",
    "sched_get_priority_max",
    "setresuid",
    "setresgid", /* only one id is mapped */
};

/* Programs fall back on other calls. */
static const char *const missing_for_general[] = {
    "statx",        /* so that only one form of status needs answering */
    "memfd_create", /* its size would escape the tmpfs's limit */
    "pidfd_open",   "io_uring_setup", "membarrier", "get_mempolicy", "mincore", "getcpu",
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

/* Allows a call when (argument & mask) == value. */
struct condition {
    const char *name;
    unsigned argument;
    uint64_t mask, value;
};

static const struct condition allowed_to_compilers_if[] = {
    {"newfstatat", 3, AT_EMPTY_PATH, AT_EMPTY_PATH}, /* glibc's fstat */
    {"statx", 2, AT_EMPTY_PATH, AT_EMPTY_PATH},
#ifdef __LP64__
    {"openat", 2, ~(uint64_t)UINT32_MAX, SHORTCUT_PASS},
#endif
};

static const struct condition allowed_to_general_if[] = {
    {"fcntl", 1, UINT32_MAX, F_GETPIPE_SZ},
    {"ioctl", 1, UINT32_MAX, FIONCLEX},
    {"ioctl", 1, UINT32_MAX, FIONBIO},
    {"prctl", 0, UINT32_MAX, PR_CAPBSET_READ},
};

static const struct condition allowed_if[] = {
    {"prlimit64", 2, UINT64_MAX, 0},   /* reading a limit */
    {"fcntl", 1, UINT32_MAX & ~3U, 0}, /* F_DUPFD, F_GETFD, F_SETFD and F_GETFL */
    {"fcntl", 1, UINT32_MAX, F_SETFL},     {"fcntl", 1, UINT32_MAX, F_DUPFD_CLOEXEC},
    {"ioctl", 1, UINT32_MAX, FIOCLEX},     {"ioctl", 1, UINT32_MAX, FIONREAD},
    {"prctl", 0, UINT32_MAX, PR_SET_NAME}, {"prctl", 0, UINT32_MAX, PR_GET_NAME},
};

static int add_rule(scmp_filter_ctx filter, uint32_t action, const char *name, unsigned count,
                    const struct scmp_arg_cmp *conditions)
{
    int number = seccomp_syscall_resolve_name(name);
    return number < 0 ? 0 : seccomp_rule_add_array(filter, action, number, count, conditions);
}

static int add_names(scmp_filter_ctx filter, uint32_t action, const char *const *names,
                     size_t count)
{
    int status = 0;
    for (size_t i = 0; !status && i < count; i++)
        status = add_rule(filter, action, names[i], 0, NULL);
    return status;
}

static int add_conditions(scmp_filter_ctx filter, const struct condition *rows, size_t count)
{
    int status = 0;
    for (const struct condition *row = rows; !status && row < rows + count; row++) {
        struct scmp_arg_cmp test = {row->argument, SCMP_CMP_MASKED_EQ, row->mask, row->value};
        status = add_rule(filter, SCMP_ACT_ALLOW, row->name, 1, &test);
    }
    return status;
}

#define ALL(table) table, COUNT_OF(table)

static int add_rules(scmp_filter_ctx filter, bool is_general)
{
    int status = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) ||
                 add_names(filter, SCMP_ACT_ALLOW, ALL(allowed)) ||
                 add_conditions(filter, ALL(allowed_if));
    for (size_t i = 0; !status && i < COUNT_OF(declined); i++)
        status = add_rule(filter, SCMP_ACT_ERRNO(declined[i].error), declined[i].name, 0, NULL);
    if (!is_general)
        return status || add_names(filter, SCMP_ACT_ALLOW, ALL(allowed_to_compilers)) ||
               add_conditions(filter, ALL(allowed_to_compilers_if));
    return status || add_names(filter, SCMP_ACT_ALLOW, ALL(allowed_to_general)) ||
           add_names(filter, SCMP_ACT_ERRNO(ENOSYS), ALL(missing_for_general)) ||
           add_conditions(filter, ALL(allowed_to_general_if));
}

int filter_build(bool is_general, struct buf *program, struct err *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_NOTIFY);
    if (!filter)
        return err_set(err, "this kernel has no seccomp notification");
    int fd = memfd_create("filter", MFD_CLOEXEC), status = 0;
    if (fd < 0 || add_rules(filter, is_general) || seccomp_export_bpf(filter, fd) ||
        lseek(fd, 0, SEEK_SET) || file_read_fd(fd, 64 * KIB, program, NULL))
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
