/* What each trapped system call means for the trace. */
#include <fcntl.h>
#include <seccomp.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/word_list.h"
#include "toolchain/compiler/preloads.h"
#include "toolchain/fs/elf.h"
#include "toolchain/fs/fortran_module.h"
#include "toolchain/policy/realpath.h"
#include "toolchain/tracer/state.h"

#define CLEAR_SIGNAL_HANDLERS 0x100000000ULL /* clone3's */

static void name_in_proc(const struct trap *trap, int fd, char out[48])
{
    if (fd == AT_FDCWD)
        text_format(out, 48, "/proc/%u/cwd", trap->call.pid);
    else
        text_format(out, 48, "/proc/%u/fd/%d", trap->call.pid, fd);
}

bool tracee_status(const struct trap *trap, int fd, struct stat *status)
{
    char link[48];
    name_in_proc(trap, fd, link);
    return !stat(link, status);
}

/* The absolute path of a descriptor or AT_FDCWD. */
static bool tracee_dir(struct tracer *tracer, const struct trap *trap, int fd, char out[LIMIT_PATH])
{
    char link[48];
    name_in_proc(trap, fd, link);
    ssize_t length = readlink(link, out, LIMIT_PATH - 1);
    out[length > 0 ? length : 0] = '\0';
    if (out[0] == '/' && !text_ends_with(out, " (deleted)"))
        return true;
    mark_uncacheable(tracer->accesses, "it used a directory that has no path");
    return false;
}

/* Reads a path argument, as the access log spells it. False if it is empty, or has made the run
 * uncacheable. */
static bool tracee_path(struct tracer *tracer, const struct trap *trap, struct path_arg *path)
{
    char dir[LIMIT_PATH], name[LIMIT_PATH], *out = path->text;
    if (!path->address)
        return false;
    if (!trap_read_text(trap, path->address, out)) {
        mark_uncacheable(tracer->accesses, "it passed a path that cannot be read");
        return false;
    }
    if (!out[0] || out[0] == '/' || (path->dir_fd == AT_FDCWD && !tracer->has_moved))
        return out[0];
    if (!tracee_dir(tracer, trap, path->dir_fd, dir))
        return false;
    /* The tracer is still in the directory where the command started. */
    if (getcwd(name, sizeof name) && !strcmp(name, dir))
        return true;
    tracer->accesses->left_its_dir = true;
    text_copy(name, sizeof name, out);
    if (text_format(out, LIMIT_PATH, "%s/%s", dir[1] ? dir : "", name))
        return true;
    mark_uncacheable(tracer->accesses, "it used a path that is too long");
    return false;
}

static void update(struct tracer *tracer, const char *path)
{
    if (!record_access_is_written(tracer, path) && strcmp(path, "/dev/null") != 0)
        mark_uncacheable(tracer->accesses, "it changes %s without making it afresh", path);
}

/* False unless gfortran is about to compare a new module with the old one at `path`. Whether it
 * then keeps or replaces that, the file is its output. */
static bool record_module(struct tracer *tracer, const char *path)
{
    char temp[LIMIT_PATH];
    struct buf content = {0};
    bool compares = fortran_module_is_named(path) &&
                    text_format(temp, sizeof temp, "%s" FORTRAN_MODULE_TEMP, path) &&
                    record_access_is_written(tracer, temp) &&
                    !file_read(temp, LIMIT_CACHED, &content, NULL);
    if (compares && fortran_module_compare(path, buf_span(&content)) == MODULE_HAS_SAME_CHECKSUM)
        mark_uncacheable(tracer->accesses, "it keeps the old %s, which differs", path);
    if (compares)
        record_access_write(tracer, path, ACCESS_WRITE, true);
    buf_free(&content);
    return compares;
}

static void open_to_read(struct tracer *tracer, const char *path, int flags)
{
    unsigned uses = flags & (O_PATH | O_DIRECTORY) ? ACCESS_STAT : ACCESS_READ;
    if (!strcmp(path, tracer->library) || record_module(tracer, path))
        return;
    struct path_access *used =
        record_access(tracer, path, uses | (flags & O_NOFOLLOW ? ACCESS_LSTAT : 0));
    if (used && !used->stamp.error && flags & O_DIRECTORY)
        VEC_PUSH(tracer->opened_dirs, used);
}

/* An O_TMPFILE counts as a look at its directory: giving it a name makes the run uncacheable. */
static void open_file(struct tracer *tracer, const char *path, int flags)
{
    if (descriptors_name_job_server(tracer, path))
        return;
    if (flags & (O_PATH | O_DIRECTORY) || !(flags & (O_ACCMODE | O_CREAT | O_TRUNC)))
        open_to_read(tracer, path, flags);
    else if (flags & O_CREAT && flags & O_EXCL)
        record_access_write(tracer, path, ACCESS_WRITE | ACCESS_TEMP, false);
    else if (flags & O_CREAT && flags & O_TRUNC)
        record_access_write(tracer, path, ACCESS_WRITE, true);
    else
        update(tracer, path);
}

/* The kernel opens a program's loader without a trap. */
static void execute(struct tracer *tracer, const char *path)
{
    struct access_log *accesses = tracer->accesses;
    char loader[LIMIT_PATH];
    struct stat status;
    access_log_note_exec(accesses);
    if (record_access_is_written(tracer, path))
        mark_uncacheable(accesses, "it runs %s, which it wrote", path);
    if (!record_access(tracer, path, ACCESS_READ) || stat(path, &status) ||
        !S_ISREG(status.st_mode) || access(path, X_OK))
        return;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || status.st_mode & (S_ISUID | S_ISGID))
        mark_uncacheable(accesses, "it runs %s, which is privileged or cannot be read", path);
    else if (!elf_is_program(fd))
        mark_uncacheable(accesses, "it runs the script %s", path);
    else if (!elf_is_native(fd))
        mark_uncacheable(accesses, "it runs %s, which is for another kind of processor", path);
    else if (elf_interpreter(fd, loader))
        record_access(tracer, loader, ACCESS_READ);
    file_close(fd);
}

static void note_move(struct tracer *tracer)
{
    tracer->has_moved = true;
    if (tracer->buffer)
        tracer->buffer->has_moved = true;
}

/* False if it is none that the tracer understands. */
static bool record_path_call(struct tracer *tracer, const struct trap *trap, struct path_call *call)
{
    struct access_log *accesses = tracer->accesses;
    /* Of a hard link only the new name matters, and the old one may be empty. */
    struct path_arg *arg = call->op == PATH_LINK ? &call->second : &call->first;
    const char *path = arg->text;
    if (call->op > PATH_LINK && call->op != PATH_STATFS)
        return false;
    if (!tracee_path(tracer, trap, arg))
        return true;
    switch (call->op) {
    case PATH_OPEN:
        open_file(tracer, path, call->flags);
        break;
    case PATH_EXEC:
        execute(tracer, path);
        break;
    case PATH_TRUNCATE:
        update(tracer, path);
        break;
    case PATH_UNLINK:
        if (call->flags & AT_REMOVEDIR && !record_access_is_written(tracer, path))
            mark_uncacheable(accesses, "it removes the directory %s", path);
        record_access_write(tracer, path, ACCESS_WRITE, false);
        break;
    case PATH_RENAME:
        if (!tracee_path(tracer, trap, &call->second))
            break;
        if (call->flags || !record_access_is_written(tracer, path))
            mark_uncacheable(accesses, "it renames %s, which it did not make, or swaps it", path);
        record_access_write(tracer, call->second.text, ACCESS_WRITE, false);
        break;
    case PATH_CHMOD:
        if (!record_access_is_written(tracer, path))
            mark_uncacheable(accesses, "it sets the mode of %s, which it did not make", path);
        break;
    case PATH_MKDIR:
        /* One that is still there at the end makes the run uncacheable then. */
        if (access(path, F_OK))
            record_access_write(tracer, path, ACCESS_WRITE | ACCESS_TEMP, false);
        else
            record_access(tracer, path, ACCESS_LSTAT);
        break;
    case PATH_SYMLINK:
    case PATH_LINK:
        mark_uncacheable(accesses, "it makes the link %s", path);
        break;
    default: /* the rest only look */
        record_access(tracer, path, arg->follow ? ACCESS_STAT : ACCESS_LSTAT);
        if (call->op == PATH_STATX && accesses->phase == RUSTC_EXPANDING &&
            realpath_kind(".", path) == FILE_REGULAR)
            access_log_note_status(accesses, path);
        if (call->op == PATH_CHDIR)
            note_move(tracer);
    }
    return true;
}

static void list_dir(struct tracer *tracer, const struct trap *trap, int fd)
{
    char path[LIMIT_PATH];
    struct stat dir;
    if (!tracee_status(trap, fd, &dir)) {
        mark_uncacheable(tracer->accesses, "it lists a directory that has no path");
    } else if (!record_access_is_written_file(tracer, &dir) &&
               !record_access_listing(tracer, &dir) && tracee_dir(tracer, trap, fd, path)) {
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

/* fakeroot's library asks its daemon about each file, through System V messages. */
static bool is_fakeroot_query(const struct trap *trap)
{
    struct strings env = strings_borrow(environ);
    return word_is_in(syscall_name(trap->call.data.nr),
                      "msgget msgsnd msgrcv semget semop semtimedop") &&
           preloads_judge(&env, ".") == PRELOADS_FAKE_ROOT;
}

static bool record_other_call(struct tracer *tracer, const struct trap *trap)
{
    uint64_t first = trap->call.data.args[0], flags;
    switch (trap->call.data.nr) {
    case SYS_clone:
        return !(first & ~(SYSCALL_PLAIN_CLONE | CLEAR_SIGNAL_HANDLERS));
    case SYS_clone3:
        return trap_read(trap, first, &flags, sizeof flags) &&
               !(flags & ~(SYSCALL_PLAIN_CLONE | CLEAR_SIGNAL_HANDLERS));
    case SYS_getdents64:
        list_dir(tracer, trap, (int)first);
        return true;
    case SYS_fchdir:
        note_move(tracer);
        return true;
    case SYS_tgkill: /* rustc so wakes its thread that waits for the job server */
        return tracer->accesses->is_rustc;
    case SYS_socketpair: /* no more than a pipe, unlike one for datagrams */
        return first == AF_UNIX && trap->call.data.args[1] == (SOCK_SEQPACKET | SOCK_CLOEXEC);
    case SYS_fchmod:
        change_mode_of(tracer, trap, (int)first);
        return true;
    default:
        return descriptors_record(tracer, trap) || is_fakeroot_query(trap);
    }
}

void syscalls_record(struct tracer *tracer, struct trap *trap)
{
    struct path_call call;
    if (trap->call.data.arch != seccomp_arch_native()) {
        mark_uncacheable(tracer->accesses,
                         "it makes the system calls of another kind of processor");
        return;
    }
    if (access_buffer_answer(tracer, trap))
        return;
    bool is_known = syscall_decode_path(trap, &call) ? record_path_call(tracer, trap, &call)
                                                     : record_other_call(tracer, trap);
    if (!is_known)
        mark_uncacheable(tracer->accesses, "it used the system call %s",
                         syscall_name(trap->call.data.nr));
}
