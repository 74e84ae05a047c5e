/* What each trapped system call means for the trace. */
#include <fcntl.h>
#include <seccomp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "toolchain/fs/elf.h"
#include "toolchain/sandbox/syscall_table.h"
#include "toolchain/tracer/state.h"

#define NONE (-1)

/* Which arguments hold a path's directory and its text. */
struct traced_path_arg {
    int dir, path;
};

struct traced_call {
    struct tracer *tracer;
    int flags;
    char path[LIMIT_PATH], second[LIMIT_PATH];
};

struct traced_syscall {
    int number;
    void (*record)(const struct traced_call *use);
    struct traced_path_arg first;
    int flags;                     /* the argument that holds them */
    struct traced_path_arg second; /* if its path is not argument 0 */
};

static void look_nofollow(const struct traced_call *use)
{
    record_access(use->tracer, use->path, ACCESS_LSTAT);
}

static void look(const struct traced_call *use)
{
    record_access(use->tracer, use->path,
                  use->flags & AT_SYMLINK_NOFOLLOW ? ACCESS_LSTAT : ACCESS_STAT);
}

static void open_to_read(const struct traced_call *use)
{
    int flags = use->flags;
    unsigned uses = flags & (O_PATH | O_DIRECTORY) ? ACCESS_STAT : ACCESS_READ;
    if (!strcmp(use->path, use->tracer->library))
        return;
    struct path_access *used =
        record_access(use->tracer, use->path, uses | (flags & O_NOFOLLOW ? ACCESS_LSTAT : 0));
    if (used && !used->stamp.error && flags & O_DIRECTORY)
        VEC_PUSH(use->tracer->opened_dirs, used);
}

static void create(const struct traced_call *use)
{
    record_access_write(use->tracer, use->path, ACCESS_WRITE, true);
}

static void update(const struct traced_call *use)
{
    if (!record_access_is_written(use->tracer, use->path) && strcmp(use->path, "/dev/null") != 0)
        mark_uncacheable(use->tracer->accesses, "it changes %s without making it afresh",
                         use->path);
}

/* An O_TMPFILE counts as a look at its directory: giving it a name would be a flaw. */
static void open_file(const struct traced_call *use)
{
    int flags = use->flags;
    if (flags & (O_PATH | O_DIRECTORY) || !(flags & (O_ACCMODE | O_CREAT | O_TRUNC)))
        open_to_read(use);
    else if (flags & O_CREAT && flags & O_EXCL)
        record_access_write(use->tracer, use->path, ACCESS_WRITE | ACCESS_TEMP, false);
    else if (flags & O_CREAT && flags & O_TRUNC)
        create(use);
    else
        update(use);
}

static void remove_file(const struct traced_call *use)
{
    if (use->flags & AT_REMOVEDIR)
        mark_uncacheable(use->tracer->accesses, "it removes the directory %s", use->path);
    record_access_write(use->tracer, use->path, ACCESS_WRITE, false);
}

static void rename_file(const struct traced_call *use)
{
    if (use->flags || !record_access_is_written(use->tracer, use->path))
        mark_uncacheable(use->tracer->accesses, "it renames %s, which it did not make, or swaps it",
                         use->path);
    record_access_write(use->tracer, use->second, ACCESS_WRITE, false);
}

static void change_mode(const struct traced_call *use)
{
    if (!record_access_is_written(use->tracer, use->path))
        mark_uncacheable(use->tracer->accesses, "it sets the mode of %s, which it did not make",
                         use->path);
}

static void make_dir(const struct traced_call *use)
{
    mark_uncacheable(use->tracer->accesses, "it makes the directory %s", use->path);
}

static void make_link(const struct traced_call *use)
{
    mark_uncacheable(use->tracer->accesses, "it makes the link %s", use->path);
}

/* The kernel opens a program's loader without a trap. */
static void execute(const struct traced_call *use)
{
    struct access_log *accesses = use->tracer->accesses;
    char loader[LIMIT_PATH];
    struct stat status;
    if (record_access_is_written(use->tracer, use->path))
        mark_uncacheable(accesses, "it runs %s, which it wrote", use->path);
    if (!record_access(use->tracer, use->path, ACCESS_READ) || stat(use->path, &status) ||
        !S_ISREG(status.st_mode) || access(use->path, X_OK))
        return;
    int fd = open(use->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || status.st_mode & (S_ISUID | S_ISGID))
        mark_uncacheable(accesses, "it runs %s, which is privileged or cannot be read", use->path);
    else if (!elf_is_program(fd))
        mark_uncacheable(accesses, "it runs the script %s", use->path);
    else if (!elf_is_native(fd))
        mark_uncacheable(accesses, "it runs %s, which is for another kind of processor", use->path);
    else if (elf_interpreter(fd, loader))
        record_access(use->tracer, loader, ACCESS_READ);
    if (fd >= 0)
        close(fd);
}

static void note_move(struct tracer *tracer)
{
    tracer->has_moved = true;
    if (tracer->buffer)
        tracer->buffer->has_moved = true;
}

static void change_dir(const struct traced_call *use)
{
    look(use);
    note_move(use->tracer);
}

static const struct traced_syscall path_calls[] = {
    {SYS_openat, open_file, {0, 1}, 2, {0}},
#ifdef SYS_newfstatat
    {SYS_newfstatat, look, {0, 1}, 3, {0}},
#endif
#ifdef SYS_open /* the old forms, which newer architectures lack */
    {SYS_readlink, look_nofollow, {NONE, 0}, NONE, {0}},
    {SYS_access, look, {NONE, 0}, NONE, {0}},
    {SYS_open, open_file, {NONE, 0}, 1, {0}},
    {SYS_creat, create, {NONE, 0}, NONE, {0}},
    {SYS_stat, look, {NONE, 0}, NONE, {0}},
    {SYS_lstat, look_nofollow, {NONE, 0}, NONE, {0}},
    {SYS_unlink, remove_file, {NONE, 0}, NONE, {0}},
    {SYS_rename, rename_file, {NONE, 0}, NONE, {NONE, 1}},
    {SYS_chmod, change_mode, {NONE, 0}, NONE, {0}},
    {SYS_mkdir, make_dir, {NONE, 0}, NONE, {0}},
    {SYS_link, make_link, {NONE, 1}, NONE, {0}},
    {SYS_symlink, make_link, {NONE, 1}, NONE, {0}},
#endif
#ifdef SYS_renameat
    {SYS_renameat, rename_file, {0, 1}, NONE, {2, 3}},
#endif
    {SYS_renameat2, rename_file, {0, 1}, 4, {2, 3}},
    {SYS_readlinkat, look_nofollow, {0, 1}, NONE, {0}},
    {SYS_statx, look, {0, 1}, 2, {0}},
    {SYS_statfs, look, {NONE, 0}, NONE, {0}},
    {SYS_faccessat, look, {0, 1}, NONE, {0}},
    {SYS_faccessat2, look, {0, 1}, 3, {0}},
    {SYS_execve, execute, {NONE, 0}, NONE, {0}},
    {SYS_chdir, change_dir, {NONE, 0}, NONE, {0}},
    {SYS_unlinkat, remove_file, {0, 1}, 2, {0}},
    {SYS_truncate, update, {NONE, 0}, NONE, {0}},
    {SYS_fchmodat, change_mode, {0, 1}, NONE, {0}},
    {SYS_mkdirat, make_dir, {0, 1}, NONE, {0}},
    {SYS_linkat, make_link, {2, 3}, NONE, {0}},
    {SYS_symlinkat, make_link, {1, 2}, NONE, {0}},
};

static bool read_operand(struct tracer *tracer, const struct trap *trap,
                         struct traced_path_arg operand, char out[LIMIT_PATH])
{
    const __u64 *args = trap->call.data.args;
    int dir = operand.dir == NONE ? AT_FDCWD : (int)args[operand.dir];
    return tracee_path(tracer, trap, dir, args[operand.path], out);
}

static void record_path_call(struct tracer *tracer, const struct trap *trap,
                             const struct traced_syscall *call)
{
    struct traced_call use;
    use.tracer = tracer;
    use.flags = call->flags == NONE ? 0 : (int)trap->call.data.args[call->flags];
    if (read_operand(tracer, trap, call->first, use.path) &&
        (!call->second.path || read_operand(tracer, trap, call->second, use.second)))
        call->record(&use);
}

static void list_dir(struct tracer *tracer, const struct trap *trap, int fd)
{
    char path[LIMIT_PATH];
    struct stat dir;
    if (!tracee_status(trap, fd, &dir)) {
        mark_uncacheable(tracer->accesses, "it lists a directory that has no path");
    } else if (!record_access_listing(tracer, &dir) && tracee_dir(tracer, trap, fd, path)) {
        struct path_access *used = record_access(tracer, path, ACCESS_LIST);
        tracer->accesses->left_its_dir = true;
        if (used && !ctime_is_settled(used->stamp.ctime_ns))
            mark_uncacheable(tracer->accesses, "%s changed while it ran", path);
    }
}

static void change_mode_of(struct tracer *tracer, const struct trap *trap, int fd)
{
    struct stat file;
    if (!tracee_status(trap, fd, &file) || !record_access_is_written_file(tracer, &file))
        mark_uncacheable(tracer->accesses, "it sets the mode of a file that it did not make");
}

static bool record_other_call(struct tracer *tracer, const struct trap *trap)
{
    uint64_t first = trap->call.data.args[0], flags;
    switch (trap->call.data.nr) {
    case SYS_clone:
        return tracer_is_plain_clone(first);
    case SYS_clone3:
        return tracee_read(trap, first, &flags, sizeof flags) && tracer_is_plain_clone(flags);
    case SYS_getdents64:
        list_dir(tracer, trap, (int)first);
        return true;
    case SYS_fchdir:
        note_move(tracer);
        return true;
    case SYS_fchmod:
        change_mode_of(tracer, trap, (int)first);
        return true;
    default:
        return descriptors_record(tracer, trap);
    }
}

void syscalls_record(struct tracer *tracer, struct trap *trap)
{
    char name[64];
    if (trap->call.data.arch != seccomp_arch_native()) {
        mark_uncacheable(tracer->accesses,
                         "it makes the system calls of another kind of processor");
        return;
    }
    if (access_buffer_answer(tracer, trap))
        return;
    for (const struct traced_syscall *call = path_calls; call < path_calls + COUNT_OF(path_calls);
         call++)
        if (call->number == trap->call.data.nr) {
            record_path_call(tracer, trap, call);
            return;
        }
    if (record_other_call(tracer, trap))
        return;
    filter_name_call(trap->call.data.nr, name, sizeof name);
    mark_uncacheable(tracer->accesses, "it used the system call %s", name);
}
