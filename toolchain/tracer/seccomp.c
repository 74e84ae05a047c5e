/* The filter of a traced command. It is assembled here, at each start, because libseccomp's
 * compiler would take milliseconds. */
#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <assert.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <sys/prctl.h>

#include "toolchain/tracer/state.h"

#define IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
#define LOW_HALF(index) (offsetof(struct seccomp_data, args[index]) + (IS_BIG_ENDIAN ? 4 : 0))
#define HIGH_HALF(index) (LOW_HALF(index) ^ 4)

/* By name, since each architecture lacks some. None takes a path or leaves a mark. */
static const char free_calls[] =
    "close close_range pipe pipe2 fstat fstatfs fsync fdatasync fadvise64 getcwd umask "
    "munmap mremap mprotect madvise msync brk poll ppoll select pselect6 futex nanosleep "
    "clock_nanosleep sched_yield rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend "
    "sigaltstack alarm restart_syscall fork vfork wait4 waitid exit exit_group arch_prctl "
    "set_tid_address set_robust_list rseq getrandom getpid getppid gettid getpgrp getpgid getuid "
    "geteuid getgid getegid getresuid getresgid getrlimit setrlimit prlimit64 getrusage times "
    "sched_getaffinity sched_getscheduler getpriority clock_gettime clock_getres gettimeofday time "
    "uname sysinfo";

/* Their first argument is a descriptor. sendmsg hands the listener over; making a socket traps. */
static const char descriptor_calls[] =
    "read write readv writev pread64 pwrite64 preadv pwritev lseek ftruncate fallocate dup dup2 "
    "dup3 fcntl flock sendmsg";

static void emit(struct buf *code, uint16_t operation, uint32_t value, size_t if_true,
                 size_t if_false)
{
    assert(if_true <= UINT8_MAX && if_false <= UINT8_MAX);
    struct sock_filter instruction = {operation, (uint8_t)if_true, (uint8_t)if_false, value};
    buf_append(code, &instruction, sizeof instruction);
}

static void load(struct buf *code, size_t offset)
{
    emit(code, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void decide(struct buf *code, uint32_t action)
{
    emit(code, BPF_RET | BPF_K, action, 0, 0);
}

/* Skips the `length` instructions that follow, unless the loaded value is one of these. */
static void if_among(struct buf *code, const int *values, size_t count, size_t length)
{
    for (size_t i = 0; i < count; i++)
        emit(code, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)values[i], count - 1 - i,
             i + 1 == count ? length : 0);
}

static void decide_if_among(struct buf *code, const int *values, size_t count, uint32_t action)
{
    if_among(code, values, count, 1);
    decide(code, action);
}

/* Runs `body` for the calls named, and then ends in `otherwise`. Empties `body`. */
static void for_calls(struct buf *program, const char *names, struct buf *body, uint32_t otherwise)
{
    int numbers[SYSCALL_MOST_NAMED];
    int count = syscall_numbers(names, numbers);
    decide(body, otherwise);
    /* Without their rule, these calls trap. */
    if (count > 0) {
        if_among(program, numbers, (size_t)count, body->size / sizeof(struct sock_filter));
        buf_append(program, body->data, body->size);
    }
    body->size = 0;
}

static void allow_buffered(struct buf *body)
{
    if (!ACCESS_HOOKS_IS_POSSIBLE)
        return;
    load(body, HIGH_HALF(0));
    decide_if_among(body, (int[]){ACCESS_HOOKS_PASS}, 1, SECCOMP_RET_ALLOW);
}

/* The C library's fstat: an open descriptor and AT_EMPTY_PATH. */
static void allow_fstat(struct buf *body, size_t flags_offset)
{
    load(body, LOW_HALF(0));
    decide_if_among(body, (int[]){AT_FDCWD}, 1, SECCOMP_RET_USER_NOTIF);
    load(body, flags_offset);
    decide_if_among(body, (int[]){AT_EMPTY_PATH, AT_EMPTY_PATH | AT_NO_AUTOMOUNT}, 2,
                    SECCOMP_RET_ALLOW);
}

void tracer_build_filter(const int *inherited, size_t count, struct buf *program)
{
    struct buf body = {0};
    load(program, offsetof(struct seccomp_data, arch));
    emit(program, BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 1, 0);
    decide(program, SECCOMP_RET_USER_NOTIF);
    load(program, offsetof(struct seccomp_data, nr));

    allow_buffered(&body);
    for_calls(program, "openat readlinkat faccessat", &body, SECCOMP_RET_USER_NOTIF);
    allow_buffered(&body);
    allow_fstat(&body, LOW_HALF(3));
    for_calls(program, "newfstatat", &body, SECCOMP_RET_USER_NOTIF);
    allow_fstat(&body, LOW_HALF(2));
    for_calls(program, "statx", &body, SECCOMP_RET_USER_NOTIF);

    load(&body, LOW_HALF(0));
    decide_if_among(&body, inherited, count, SECCOMP_RET_USER_NOTIF);
    for_calls(program, descriptor_calls, &body, SECCOMP_RET_ALLOW);
    load(&body, LOW_HALF(4));
    decide_if_among(&body, inherited, count, SECCOMP_RET_USER_NOTIF);
    for_calls(program, "mmap", &body, SECCOMP_RET_ALLOW);

    static const int queries[] = {TCGETS, (int)TCGETS2, TIOCGWINSZ, FIOCLEX};
    load(&body, LOW_HALF(1));
    decide_if_among(&body, queries, COUNT_OF(queries), SECCOMP_RET_ALLOW);
    for_calls(program, "ioctl", &body, SECCOMP_RET_USER_NOTIF);
    load(&body, LOW_HALF(0));
    decide_if_among(&body, (int[]){PR_SET_NAME, PR_GET_NAME, PR_CAPBSET_READ}, 3,
                    SECCOMP_RET_ALLOW);
    for_calls(program, "prctl", &body, SECCOMP_RET_USER_NOTIF);
    for_calls(program, free_calls, &body, SECCOMP_RET_ALLOW);
    decide(program, SECCOMP_RET_USER_NOTIF);
    buf_free(&body);
}
