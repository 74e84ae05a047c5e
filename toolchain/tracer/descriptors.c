/* The descriptors that a command inherits. Writes to 1 and 2 are recorded as they pass; any other
 * way of moving data through an inherited descriptor makes the run uncacheable. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kcmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "toolchain/tracer/state.h"

#define NOT_INHERITED (-1)

static bool is_job_server(const struct tracer *tracer, long fd)
{
    const char *comma = tracer->job_server ? strchr(tracer->job_server, ',') : NULL;
    return comma && fd > STDERR_FILENO &&
           (fd == strtol(tracer->job_server, NULL, 10) || fd == strtol(comma + 1, NULL, 10));
}

bool descriptors_name_job_server(const struct tracer *tracer, const char *path)
{
    if (tracer->job_server && text_starts_with(tracer->job_server, "fifo:"))
        return !strcmp(path, tracer->job_server + strlen("fifo:"));
    return text_starts_with(path, "/dev/fd/") &&
           is_job_server(tracer, strtol(path + strlen("/dev/fd/"), NULL, 10));
}

static int list_others(struct tracer *tracer, struct err *err)
{
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files)
        return err_system(err, "/proc/self/fd");
    int status = 0;
    for (const struct dirent *entry; !status && (entry = readdir(open_files));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd <= STDERR_FILENO || fcntl(fd, F_GETFD) & FD_CLOEXEC || is_job_server(tracer, fd))
            continue;
        if (tracer->inherited_count == TRACER_DESCRIPTORS)
            status = err_set(err, "it inherits more than %d descriptors", TRACER_DESCRIPTORS);
        else
            tracer->inherited[tracer->inherited_count++] = fd;
    }
    closedir(open_files);
    return status;
}

int descriptors_list(struct tracer *tracer, struct err *err)
{
    struct stat files[3];
    for (int fd = 0; fd < 3; fd++) {
        if (fstat(fd, &files[fd]) || fcntl(fd, F_GETFD) & FD_CLOEXEC)
            return err_set(err, "descriptor %d is closed", fd);
        if (!fd || tracer->streams[fd])
            tracer->inherited[tracer->inherited_count++] = fd;
    }
    if (file_is_same(&files[1], &files[2]))
        tracer->streams[1] = tracer->streams[2];
    return list_others(tracer, err);
}

/* Whether the caller's `fd` is the very open file that `own` is here. */
static bool is_shared(struct tracer *tracer, const struct trap *trap, int fd, int own)
{
    struct stat theirs, ours;
    long order = syscall(SYS_kcmp, getpid(), trap->call.pid, KCMP_FILE, own, fd);
    if (order >= 0 || errno == EBADF)
        return !order;
    /* Some kernels and containers have no kcmp. Only /dev/null can be opened again unnoticed. */
    bool is_known = tracee_status(trap, fd, &theirs) && !fstat(own, &ours);
    if (is_known && !file_is_same(&theirs, &ours))
        return false;
    if (!is_known || (S_ISCHR(ours.st_mode) && !isatty(own)))
        mark_uncacheable(tracer->accesses, "where its descriptor %d leads cannot be told", fd);
    return true;
}

/* The number under which the caller's `fd` was inherited. One terminal may be behind them all. */
static int origin_of(struct tracer *tracer, const struct trap *trap, int fd)
{
    if (is_shared(tracer, trap, fd, fd))
        return fd;
    for (size_t i = 0; i < tracer->inherited_count; i++)
        if (tracer->inherited[i] != fd && is_shared(tracer, trap, fd, tracer->inherited[i]))
            return tracer->inherited[i];
    return NOT_INHERITED;
}

static bool is_stream(const struct tracer *tracer, int fd)
{
    return fd >= 0 && fd < (int)COUNT_OF(tracer->streams) && tracer->streams[fd];
}

static bool append_piece(const struct trap *trap, uint64_t address, uint64_t size, struct buf *to,
                         struct stream_write *whole)
{
    if (!size)
        return true;
    if (size > LIMIT_CACHED - to->size || !trap_read(trap, address, buf_reserve(to, size), size))
        return false;
    to->size += size;
    *whole = (struct stream_write){address + size, whole->size + size};
    return true;
}

static bool append_written(const struct trap *trap, struct buf *to, struct stream_write *whole)
{
    const __u64 *args = trap->call.data.args;
    struct iovec pieces[IOV_MAX];
    if (trap->call.data.nr == SYS_write)
        return append_piece(trap, args[1], args[2], to, whole);
    if (args[2] > IOV_MAX || !trap_read(trap, args[1], pieces, args[2] * sizeof *pieces))
        return false;
    for (size_t i = 0; i < args[2]; i++)
        if (!append_piece(trap, (uintptr_t)pieces[i].iov_base, pieces[i].iov_len, to, whole))
            return false;
    return true;
}

/* How much of a write got through cannot be seen, but a program that fell short tries the rest. */
static void record_write(struct tracer *tracer, const struct trap *trap, int stream)
{
    struct stream_write whole = {0}, *last = &tracer->last_writes[stream];
    if (!append_written(trap, tracer->streams[stream], &whole))
        mark_uncacheable(tracer->accesses, "its output is too large, or cannot be read");
    else if (fcntl(stream, F_GETFL) & O_NONBLOCK)
        mark_uncacheable(tracer->accesses, "its descriptor %d does not block, so writes may fail",
                         stream);
    else if (whole.size && whole.end == last->end && whole.size < last->size)
        mark_uncacheable(tracer->accesses, "a write to its descriptor %d fell short", stream);
    *last = whole;
}

enum descriptor_use {
    NO_SUCH_CALL,
    HARMLESS,
    READS,
    WRITES,
    COPIES,
    HANDLES
};

static enum descriptor_use classify(const struct tracer *tracer, const struct seccomp_data *call)
{
    int second = (int)call->args[1];
    switch (call->nr) {
    case SYS_write:
    case SYS_writev:
        return WRITES;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_recvfrom:
        return READS;
    case SYS_ioctl:
        return second == FIONBIO ? HANDLES : NO_SUCH_CALL;
#ifdef SYS_mmap
    case SYS_mmap:
        return call->args[3] & MAP_ANONYMOUS ? HARMLESS : READS;
#endif
    case SYS_lseek:
        return !call->args[1] && call->args[2] == SEEK_CUR ? HARMLESS : HANDLES;
    case SYS_fcntl:
        if (second == F_DUPFD || second == F_DUPFD_CLOEXEC)
            return COPIES;
        return second == F_GETFD || second == F_SETFD || second == F_GETFL ? HARMLESS : HANDLES;
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
        return is_stream(tracer, second) ? HARMLESS : COPIES;
    case SYS_dup:
        return COPIES;
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_ftruncate:
    case SYS_fallocate:
    case SYS_flock:
    case SYS_sendmsg:
        return HANDLES;
    default:
        return NO_SUCH_CALL;
    }
}

bool descriptors_record(struct tracer *tracer, const struct trap *trap)
{
    const struct seccomp_data *call = &trap->call.data;
    enum descriptor_use use = classify(tracer, call);
    if (use == NO_SUCH_CALL || use == HARMLESS)
        return use == HARMLESS;
    int fd = (int)call->args[0];
#ifdef SYS_mmap
    if (call->nr == SYS_mmap)
        fd = (int)call->args[4];
#endif
    int origin = origin_of(tracer, trap, fd);
    if (origin == NOT_INHERITED)
        return true;
    if (use == WRITES && is_stream(tracer, origin))
        record_write(tracer, trap, origin);
    else if (use == READS && origin == STDIN_FILENO)
        mark_uncacheable(tracer->accesses, "it reads its standard input");
    else if (use == COPIES)
        mark_uncacheable(tracer->accesses, "it copies its descriptor %d to another number", origin);
    else
        mark_uncacheable(tracer->accesses, "it uses its descriptor %d for more than messages",
                         origin);
    return true;
}
