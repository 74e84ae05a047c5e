#include "toolchain/action/inheritance.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <unistd.h>

#define LAST_SIGNAL 64
#define QUERY_PERSONALITY 0xffffffff

_Static_assert(sizeof(struct termios2) <= sizeof((struct inheritance *)0)->terminal_settings, "");

/* Others may be writing through the same offset, so the two figures need not agree at once. */
static bool is_at_end(int fd, struct standard_stream *stream)
{
    for (int tries = 0; tries < 3; tries++) {
        if (fstat(fd, &stream->status))
            return false;
        stream->offset = (uint64_t)lseek(fd, 0, SEEK_CUR);
        if (stream->offset == (uint64_t)stream->status.st_size)
            return true;
    }
    return stream->appends;
}

/* Files in /proc and /sys say nothing true of their size. */
static bool has_true_size(int fd, const struct standard_stream *stream)
{
    char bytes[2];
    off_t size = stream->status.st_size;
    return pread(fd, bytes, sizeof bytes, MAX_OF(size - 1, 0)) == (size > 0);
}

static enum stream_kind classify(int fd, struct standard_stream *stream,
                                 struct inheritance *inheritance)
{
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || flags & O_PATH || (flags & O_ACCMODE) == (fd ? O_RDONLY : O_WRONLY) ||
        fstat(fd, &stream->status))
        return STREAM_OTHER;
    mode_t mode = stream->status.st_mode;
    stream->appends = (flags & O_APPEND) != 0;
    if (S_ISCHR(mode) && stream->status.st_rdev == makedev(1, 3))
        return STREAM_NULL;
    if (S_ISCHR(mode) && !ioctl(fd, TCGETS2, inheritance->terminal_settings))
        return STREAM_TERMINAL;
    if (S_ISFIFO(mode) || S_ISSOCK(mode))
        return fd || !(flags & O_NONBLOCK) ? STREAM_PIPE : STREAM_OTHER;
    if (!S_ISREG(mode))
        return STREAM_OTHER;
    if (!fd)
        stream->offset = (uint64_t)lseek(fd, 0, SEEK_CUR);
    return (fd ? is_at_end(fd, stream) : has_true_size(fd, stream)) ? STREAM_FILE : STREAM_OTHER;
}

/* As after `>out 2>out`. O_NONBLOCK means nothing to a file, and shows which descriptors share. */
static bool outputs_overwrite_each_other(const struct standard_stream *streams)
{
    if (streams[1].kind != STREAM_FILE || streams[1].status.st_dev != streams[2].status.st_dev ||
        streams[1].status.st_ino != streams[2].status.st_ino ||
        (streams[1].appends && streams[2].appends))
        return false;
    int before = fcntl(1, F_GETFL), others = fcntl(2, F_GETFL);
    fcntl(1, F_SETFL, before ^ O_NONBLOCK);
    bool are_apart = fcntl(2, F_GETFL) == others;
    fcntl(1, F_SETFL, before);
    return are_apart;
}

static bool list_other_fds(struct inheritance *inheritance)
{
    DIR *listing = opendir("/proc/self/fd");
    bool fits = listing != NULL;
    for (const struct dirent *entry; fits && (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd <= STDERR_FILENO || fcntl(fd, F_GETFD) != 0)
            continue;
        if ((fits = inheritance->other_fd_count < LIMIT_INHERITED_FDS))
            inheritance->other_fds[inheritance->other_fd_count++] = (uint32_t)fd;
    }
    if (listing)
        closedir(listing);
    return fits;
}

static void describe_signals(struct inheritance *inheritance)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        struct sigaction action;
        uint64_t bit = (uint64_t)1 << (number - 1);
        if (!sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN)
            inheritance->ignored_signals |= bit;
        if (sigismember(&blocked, number) == 1)
            inheritance->blocked_signals |= bit;
    }
}

void inheritance_take_signals(const struct inheritance *inheritance)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        if (inheritance->ignored_signals >> (number - 1) & 1)
            signal(number, SIG_IGN);
        if (inheritance->blocked_signals >> (number - 1) & 1)
            sigaddset(&blocked, number);
    }
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static void describe_machine(struct inheritance *inheritance)
{
    struct stat dir;
    sched_getaffinity(0, sizeof inheritance->cores, &inheritance->cores);
    uname(&inheritance->kernel);
    sysinfo(&inheritance->system);
    if (!statfs(".", &inheritance->volume) && !stat(".", &dir))
        inheritance->volume_device = dir.st_dev;
}

const char *inheritance_describe(struct inheritance *inheritance)
{
    struct itimerval alarm;
    struct standard_stream *streams = inheritance->streams;
    memset(inheritance, 0, sizeof *inheritance);
    for (int fd = 0; fd < 3; fd++)
        streams[fd].kind = classify(fd, &streams[fd], inheritance);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        prlimit64(0, resource, NULL, &inheritance->limits[resource]);
    describe_signals(inheritance);
    describe_machine(inheritance);
    inheritance->pid = getpid();
    inheritance->parent = getppid();
    inheritance->group = getpgrp();
    inheritance->session = getsid(0);
    inheritance->nice = getpriority(PRIO_PROCESS, 0);
    inheritance->policy = sched_getscheduler(0);
    if (streams[1].kind == STREAM_OTHER || streams[2].kind == STREAM_OTHER ||
        outputs_overwrite_each_other(streams))
        return "its output goes to a device, or into the middle of a file";
    if (!list_other_fds(inheritance))
        return "it inherits too many descriptors";
    if (!getitimer(ITIMER_REAL, &alarm) && timerisset(&alarm.it_value))
        return "it inherits an alarm";
    return personality(QUERY_PERSONALITY) ? "it runs under setarch or a debugger" : NULL;
}

bool inheritance_read(struct inheritance *inheritance, struct span bytes)
{
    if (!span_to_bytes(bytes, inheritance, sizeof *inheritance))
        return false;
    for (int fd = 0; fd < 3; fd++)
        if (inheritance->streams[fd].kind >= STREAM_KIND_COUNT)
            return false;
    return inheritance->other_fd_count <= LIMIT_INHERITED_FDS;
}
