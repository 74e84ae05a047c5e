#include "toolchain/tracer/syscalls.h"

#include <fcntl.h>
#include <seccomp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "toolchain/fs/elf.h"
#include "toolchain/sandbox/seccomp.h"
#include "toolchain/tracer/access_buffer.h"
#include "toolchain/tracer/descriptors.h"
#include "toolchain/tracer/record_access.h"
#include "toolchain/tracer/seccomp.h"
#include "toolchain/tracer/tracee.h"

#define NONE (-1)

/* Which arguments hold a path's directory and its text. */
struct operand {
    int dir, path;
};

struct path_use {
    struct witness *witness;
    int flags;
    char path[LIMIT_PATH], second[LIMIT_PATH];
};

struct path_call {
    int number;
    void (*record)(const struct path_use *use);
    struct operand first;
    int flags;             /* the argument that holds them */
    struct operand second; /* if its path is not argument 0 */
};

static void look_at_link(const struct path_use *use)
{
    probes_look(use->witness, use->path, PROBE_LINK);
}

static void look(const struct path_use *use)
{
    probes_look(use->witness, use->path,
                use->flags & AT_SYMLINK_NOFOLLOW ? PROBE_LINK : PROBE_STATUS);
}

static void open_to_read(const struct path_use *use)
{
    int flags = use->flags;
    unsigned uses = flags & (O_PATH | O_DIRECTORY) ? PROBE_STATUS : PROBE_READ;
    if (!strcmp(use->path, use->witness->library))
        return;
    struct probe *probe =
        probes_look(use->witness, use->path, uses | (flags & O_NOFOLLOW ? PROBE_LINK : 0));
    if (probe && !probe->stamp.error && flags & O_DIRECTORY)
        VEC_PUSH(use->witness->opened_dirs, probe);
}

static void create(const struct path_use *use)
{
    probes_write(use->witness, use->path, PROBE_WRITE, true);
}

static void update(const struct path_use *use)
{
    if (!probes_is_written(use->witness, use->path) && strcmp(use->path, "/dev/null") != 0)
        trace_spoil(use->witness->trace, "it changes %s without making it afresh", use->path);
}

/* An O_TMPFILE counts as a look at its directory: giving it a name would be a flaw. */
static void open_file(const struct path_use *use)
{
    int flags = use->flags;
    if (flags & (O_PATH | O_DIRECTORY) || !(flags & (O_ACCMODE | O_CREAT | O_TRUNC)))
        open_to_read(use);
    else if (flags & O_CREAT && flags & O_EXCL)
        probes_write(use->witness, use->path, PROBE_WRITE | PROBE_SCRATCH, false);
    else if (flags & O_CREAT && flags & O_TRUNC)
        create(use);
    else
        update(use);
}

static void remove_file(const struct path_use *use)
{
    if (use->flags & AT_REMOVEDIR)
        trace_spoil(use->witness->trace, "it removes the directory %s", use->path);
    probes_write(use->witness, use->path, PROBE_WRITE, false);
}

static void rename_file(const struct path_use *use)
{
    if (use->flags || !probes_is_written(use->witness, use->path))
        trace_spoil(use->witness->trace, "it renames %s, which it did not make, or swaps it",
                    use->path);
    probes_write(use->witness, use->second, PROBE_WRITE, false);
}

static void change_mode(const struct path_use *use)
{
    if (!probes_is_written(use->witness, use->path))
        trace_spoil(use->witness->trace, "it sets the mode of %s, which it did not make",
                    use->path);
}

static void make_dir(const struct path_use *use)
{
    trace_spoil(use->witness->trace, "it makes the directory %s", use->path);
}

static void make_link(const struct path_use *use)
{
    trace_spoil(use->witness->trace, "it makes the link %s", use->path);
}

/* The kernel opens a program's loader without a trap. */
static void execute(const struct path_use *use)
{
    struct trace *trace = use->witness->trace;
    char loader[LIMIT_PATH];
    struct stat status;
    if (probes_is_written(use->witness, use->path))
        trace_spoil(trace, "it runs %s, which it wrote", use->path);
    if (!probes_look(use->witness, use->path, PROBE_READ) || stat(use->path, &status) ||
        !S_ISREG(status.st_mode) || access(use->path, X_OK))
        return;
    int fd = open(use->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || status.st_mode & (S_ISUID | S_ISGID))
        trace_spoil(trace, "it runs %s, which is privileged or cannot be read", use->path);
    else if (!elf_is_program(fd))
        trace_spoil(trace, "it runs the script %s", use->path);
    else if (!preload_is_native(fd))
        trace_spoil(trace, "it runs %s, which is for another kind of processor", use->path);
    else if (elf_interpreter(fd, loader))
        probes_look(use->witness, loader, PROBE_READ);
    if (fd >= 0)
        close(fd);
}

static void note_move(struct witness *witness)
{
    witness->has_moved = true;
    if (witness->journal)
        witness->journal->has_moved = true;
}

static void change_dir(const struct path_use *use)
{
    look(use);
    note_move(use->witness);
}

static const struct path_call path_calls[] = {
    {SYS_openat, open_file, {0, 1}, 2, {0}},
#ifdef SYS_newfstatat
    {SYS_newfstatat, look, {0, 1}, 3, {0}},
#endif
#ifdef SYS_open /* the old forms, which newer architectures lack */
    {SYS_readlink, look_at_link, {NONE, 0}, NONE, {0}},
    {SYS_access, look, {NONE, 0}, NONE, {0}},
    {SYS_open, open_file, {NONE, 0}, 1, {0}},
    {SYS_creat, create, {NONE, 0}, NONE, {0}},
    {SYS_stat, look, {NONE, 0}, NONE, {0}},
    {SYS_lstat, look_at_link, {NONE, 0}, NONE, {0}},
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
    {SYS_readlinkat, look_at_link, {0, 1}, NONE, {0}},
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

static bool read_operand(struct witness *witness, const struct trap *trap, struct operand operand,
                         char out[LIMIT_PATH])
{
    const __u64 *args = trap->call.data.args;
    int dir = operand.dir == NONE ? AT_FDCWD : (int)args[operand.dir];
    return caller_path(witness, trap, dir, args[operand.path], out);
}

static void record_path_call(struct witness *witness, const struct trap *trap,
                             const struct path_call *call)
{
    struct path_use use;
    use.witness = witness;
    use.flags = call->flags == NONE ? 0 : (int)trap->call.data.args[call->flags];
    if (read_operand(witness, trap, call->first, use.path) &&
        (!call->second.path || read_operand(witness, trap, call->second, use.second)))
        call->record(&use);
}

static void list_dir(struct witness *witness, const struct trap *trap, int fd)
{
    char path[LIMIT_PATH];
    struct stat dir;
    if (!caller_status(trap, fd, &dir)) {
        trace_spoil(witness->trace, "it lists a directory that has no path");
    } else if (!probes_list(witness, &dir) && caller_dir(witness, trap, fd, path)) {
        struct probe *probe = probes_look(witness, path, PROBE_LIST);
        witness->trace->left_its_dir = true;
        if (probe && !ctime_is_settled(probe->stamp.ctime_ns))
            trace_spoil(witness->trace, "%s changed while it ran", path);
    }
}

static void change_mode_of(struct witness *witness, const struct trap *trap, int fd)
{
    struct stat file;
    if (!caller_status(trap, fd, &file) || !probes_is_written_file(witness, &file))
        trace_spoil(witness->trace, "it sets the mode of a file that it did not make");
}

static bool record_other_call(struct witness *witness, const struct trap *trap)
{
    uint64_t first = trap->call.data.args[0], flags;
    switch (trap->call.data.nr) {
    case SYS_clone:
        return sieve_is_plain_clone(first);
    case SYS_clone3:
        return caller_read(trap, first, &flags, sizeof flags) && sieve_is_plain_clone(flags);
    case SYS_getdents64:
        list_dir(witness, trap, (int)first);
        return true;
    case SYS_fchdir:
        note_move(witness);
        return true;
    case SYS_fchmod:
        change_mode_of(witness, trap, (int)first);
        return true;
    default:
        return descriptors_record(witness, trap);
    }
}

void calls_record(struct witness *witness, struct trap *trap)
{
    char name[64];
    if (trap->call.data.arch != seccomp_arch_native()) {
        trace_spoil(witness->trace, "it makes the system calls of another kind of processor");
        return;
    }
    if (preload_answer(witness, trap))
        return;
    for (const struct path_call *call = path_calls; call < path_calls + COUNT_OF(path_calls);
         call++)
        if (call->number == trap->call.data.nr) {
            record_path_call(witness, trap, call);
            return;
        }
    if (record_other_call(witness, trap))
        return;
    filter_name_call(trap->call.data.nr, name, sizeof name);
    trace_spoil(witness->trace, "it used the system call %s", name);
}
