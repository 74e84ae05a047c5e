/* The system calls that take paths. */
#include "toolchain/sandbox/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/reason.h"
#include "toolchain/fs/elf.h"
#include "toolchain/sandbox/cache_trace.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_cache.h"

#define SELF "/proc/self/"

int operand_argument(const struct trap *trap, int index)
{
    return index == NONE ? 0 : (int)trap->call.data.args[index];
}

int operand_find(struct trap *trap, struct path_operand operand, const char *path,
                 struct resolution *found)
{
    int dir = operand.dir == NONE ? AT_FDCWD : operand_argument(trap, operand.dir);
    struct input_entry *from = path[0] == '/' ? trap->sandbox->tree.root : trap_entry_of(trap, dir);
    *found = (struct resolution){.error = ENOENT};
    if (path[0] && !from)
        return run_fall_back(trap->sandbox, "it used a directory that has no path");
    if (path[0] && path_resolve(trap->sandbox, from, path, operand.follow, operand.use, found))
        return -1;
    if (path[0])
        cache_trace_note(trap->sandbox, from, path, cache_trace_uses(operand.use, operand.follow));
    return found->error && !found->fails_by_itself ? trap_fail(trap, found->error) : 0;
}

int operand_find_first(struct trap *trap, const struct path_call *call, const char *path,
                       struct resolution *found)
{
    struct path_operand operand = call->first;
    operand.follow &= !(operand_argument(trap, call->flags) & AT_SYMLINK_NOFOLLOW);
    return operand_find(trap, operand, path, found);
}

static int plain(struct trap *trap, const struct path_call *call, const char *path)
{
    struct resolution found;
    return operand_find_first(trap, call, path, &found);
}

/* A program that the task wrote could be loaded as a library. */
static bool is_own_program(struct sandbox *sandbox, const struct resolution *found)
{
    if (found->kind != FACT_FILE || found->error || !changes_is_dirty(sandbox, found->entry))
        return false;
    int fd = materialize_open(sandbox, found->entry, O_RDONLY | O_NONBLOCK);
    bool is_program = fd >= 0 && elf_is_program(fd);
    if (fd >= 0)
        close(fd);
    return is_program;
}

static int open_file(struct trap *trap, const struct path_call *call, const char *path)
{
    int flags =
        call->flags == NONE ? O_CREAT | O_WRONLY | O_TRUNC : operand_argument(trap, call->flags);
    bool is_exclusive = flags & O_CREAT && flags & O_EXCL;
    struct path_operand operand = call->first;
    struct resolution found;
    struct sandbox_run *run = &trap->sandbox->run;
    if (access_log_note_open(&run->accesses, path, strings_value(&run->task.env, "TZ")))
        return trap_fail(trap, ENOENT);
    run->read_clock = run->accesses.read_time_zone && !run->clock_is_fixed && !run->task.is_generic;
    if (run->read_clock)
        return run_fall_back(trap->sandbox, "%s", reason_of(REASON_CLOCK).text);
    if (access_is_tuning_file(path))
        return trap_fail(trap, ENOENT);
    if (run->task.is_generic ? pseudo_fs_open(trap, path, flags)
                             : lto_quirks_open(trap, path, flags))
        return 0;
    if ((flags & O_TMPFILE) == O_TMPFILE && !run->task.is_generic)
        return trap_fail(trap, EOPNOTSUPP);
    operand.follow = !(flags & O_NOFOLLOW) && !is_exclusive;
    operand.use = flags & (O_PATH | O_DIRECTORY)  ? USE_STATUS
                  : is_exclusive                  ? USE_CREATE
                  : flags & O_TRUNC               ? USE_DISCARD
                  : flags & (O_ACCMODE | O_CREAT) ? USE_MODIFY
                                                  : USE_READ;
    bool appends = flags & O_APPEND && operand.use == USE_MODIFY;
    if (appends && (flags & O_ACCMODE) == O_WRONLY)
        operand.use = USE_APPEND;
    else if (appends && !run->task.is_generic)
        return run_fall_back(trap->sandbox, "it both reads and appends to %s", path);
    if (operand_find(trap, operand, path, &found))
        return -1;
    if (trap->caller)
        trap->caller->may_block = found.is_fifo;
    if (!trap->sandbox->is_tainted && operand.use == USE_READ)
        trap->sandbox->is_tainted = is_own_program(trap->sandbox, &found);
    if (path_hooks_can_open(flags) && !run->accesses.read_time_zone &&
        operand_argument(trap, operand.dir) == AT_FDCWD)
        path_cache_offer(trap->sandbox, path);
    return 0;
}

static int answer_access(struct trap *trap, const struct resolution *found, int mode)
{
    if (found->kind == FACT_DIR || mode & ~(R_OK | W_OK | X_OK))
        return 0;
    if (found->kind == FACT_OPAQUE && mode & (R_OK | W_OK))
        return run_fall_back(trap->sandbox, "%s is not served to peers", found->entry->path);
    const struct fact *fact = &found->entry->fact;
    uint32_t denied = found->kind != FACT_OPAQUE ? fact->attrs.denied
                      : fact->mode & 0111        ? 0
                                                 : X_OK;
    return denied & (uint32_t)mode ? trap_fail(trap, EACCES) : trap_return(trap, 0);
}

static int check_access(struct trap *trap, const struct path_call *call, const char *path)
{
    struct resolution found;
    struct path_operand operand = call->first;
    int mode = operand_argument(trap, operand.path + 1);
    if (!strcmp(path, SELF "exe") || !strcmp(path, SELF "fd"))
        return trap_return(trap, 0);
    struct stat status;
    if (trap->sandbox->run.task.is_generic && !(mode & X_OK) &&
        trap_stat(trap, pseudo_fs_descriptor(path), &status))
        return trap_return(trap, 0);
    if (trap->sandbox->run.task.is_generic && pseudo_fs_lacks(path))
        return trap_fail(trap, ENOENT);
    operand.follow = !(operand_argument(trap, call->flags) & AT_SYMLINK_NOFOLLOW);
    if (operand_find(trap, operand, path, &found))
        return -1;
    if (found.error || changes_is_dirty(trap->sandbox, found.entry) || found.entry->is_fixed)
        return 0;
    if (trap->sandbox->run.task.is_generic)
        return answer_access(trap, &found, mode);
    bool is_file = found.kind == FACT_FILE || found.kind == FACT_OPAQUE;
    uint32_t needed = (uint32_t)mode << 6;
    if (is_file && (found.entry->fact.mode & needed) != needed)
        return trap_fail(trap, EACCES);
    return trap_return(trap, 0);
}

/* The sandbox has no /proc, but programs find themselves and their open files there. */
static bool is_own_proc_link(const char *path)
{
    if (!text_starts_with(path, SELF "fd/"))
        return !strcmp(path, SELF "exe");
    const char *number = path + strlen(SELF "fd/");
    return !number[strspn(number, "0123456789")];
}

static int resolve_whole(struct trap *trap, const char *path)
{
    const char *answer = "";
    struct input_entry *from =
        path[0] == '/' ? trap->sandbox->tree.root : trap_entry_of(trap, AT_FDCWD);
    if (!from)
        return run_fall_back(trap->sandbox, "it used a directory that has no path");
    int result = path[0] ? path_cache_resolve(trap->sandbox, from, path, &answer) : ENOENT;
    if (result < 0)
        return -1;
    if (path[0])
        cache_trace_note(trap->sandbox, from, path, ACCESS_STAT);
    bool is_told =
        !*answer || trap_write(trap, trap->call.data.args[2], span_of(answer, strlen(answer) + 1));
    return is_told ? trap_return(trap, result) : trap_fail(trap, EFAULT);
}

static int read_link(struct trap *trap, const struct path_call *call, const char *path)
{
    struct resolution found;
    char target[LIMIT_PATH];
    if (operand_argument(trap, call->first.dir) == PATH_HOOKS_FD &&
        !trap->sandbox->run.task.is_generic)
        return resolve_whole(trap, path);
    if (!is_own_proc_link(path)) {
        if (operand_find(trap, call->first, path, &found))
            return -1;
        return found.error || found.kind == FACT_SYMLINK ? 0 : trap_fail(trap, EINVAL);
    }
    size_t capacity = (unsigned)operand_argument(trap, call->flags + 1);
    if (!trap_read_proc_link(trap, path + strlen(SELF), target))
        return run_fall_back(trap->sandbox, "it reads %s, which differs from PC to PC", path);
    struct span answer = span_of(target, MIN_OF(strlen(target), capacity));
    return trap_write(trap, trap->call.data.args[call->flags], answer)
               ? trap_return(trap, (int64_t)answer.size)
               : trap_fail(trap, EFAULT);
}

/* Any other mkdir may be a claim, which only one task must win. */
static bool is_mkdir_with_parents(const struct trap *trap)
{
    char path[32];
    struct buf words = {0};
    bool has_option = false;
    text_format(path, sizeof path, "/proc/%d/cmdline", trap->call.pid);
    if (trap->caller && trap_is_run_by(trap, "mkdir") &&
        !file_read(path, LIMIT_COMMAND, &words, NULL))
        for (const char *text = buf_text(&words), *at = text; at < text + words.size;
             at += strlen(at) + 1)
            has_option |= !strcmp(at, "-p") || !strcmp(at, "--parents");
    buf_free(&words);
    return has_option;
}

static int make_dir(struct trap *trap, const struct path_call *call, const char *path)
{
    trap->sandbox->run.is_making_parents = is_mkdir_with_parents(trap);
    int status = plain(trap, call, path);
    trap->sandbox->run.is_making_parents = false;
    return status;
}

static int change_dir(struct trap *trap, const struct path_call *call, const char *path)
{
    int status = plain(trap, call, path);
    trap->sandbox->run.cwd = NULL;
    return status;
}

static const struct path_call calls[] = {
#ifdef SYS_open /* the old forms, which newer architectures lack */
    {SYS_readlink, read_link, {NONE, 0, USE_EXISTENCE, false}, 1, {0}},
    {SYS_open, open_file, {NONE, 0, USE_READ, true}, 1, {0}},
    {SYS_creat, open_file, {NONE, 0, USE_READ, true}, NONE, {0}},
    {SYS_access, check_access, {NONE, 0, USE_EXISTENCE, true}, NONE, {0}},
    {SYS_stat, sys_stat, {NONE, 0, USE_STATUS, true}, NONE, {0}},
    {SYS_lstat, sys_stat, {NONE, 0, USE_STATUS, false}, NONE, {0}},
    {SYS_unlink, sys_modify_remove, {NONE, 0, USE_REMOVE, false}, NONE, {0}},
    {SYS_rmdir, sys_modify_remove, {NONE, 0, USE_REMOVE, false}, NONE, {0}},
    {SYS_mkdir, make_dir, {NONE, 0, USE_CREATE, false}, NONE, {0}},
    {SYS_chmod, sys_modify_mode, {NONE, 0, USE_MODIFY, true}, NONE, {0}},
    {SYS_symlink, plain, {NONE, 1, USE_CREATE, false}, NONE, {0}},
    {SYS_rename,
     sys_modify_rename,
     {NONE, 0, USE_MODIFY, false},
     NONE,
     {NONE, 1, USE_REMOVE, false}},
#endif
#ifdef SYS_renameat
    {SYS_renameat, sys_modify_rename, {0, 1, USE_MODIFY, false}, NONE, {2, 3, USE_REMOVE, false}},
#endif
#ifdef SYS_newfstatat
    {SYS_newfstatat, sys_stat, {0, 1, USE_STATUS, true}, 3, {0}},
#endif
    {SYS_openat, open_file, {0, 1, USE_READ, true}, 2, {0}},
    {SYS_readlinkat, read_link, {0, 1, USE_EXISTENCE, false}, 2, {0}},
    {SYS_statx, plain, {0, 1, USE_STATUS, true}, 2, {0}},
    {SYS_faccessat, check_access, {0, 1, USE_EXISTENCE, true}, NONE, {0}},
    {SYS_faccessat2, check_access, {0, 1, USE_EXISTENCE, true}, 3, {0}},
    {SYS_execve, sys_exec, {NONE, 0, USE_READ, true}, NONE, {0}},
    {SYS_chdir, change_dir, {NONE, 0, USE_STATUS, true}, NONE, {0}},
    {SYS_unlinkat, sys_modify_remove, {0, 1, USE_REMOVE, false}, NONE, {0}},
    {SYS_mkdirat, make_dir, {0, 1, USE_CREATE, false}, NONE, {0}},
    {SYS_fchmodat, sys_modify_mode, {0, 1, USE_MODIFY, true}, NONE, {0}},
    {SYS_symlinkat, plain, {1, 2, USE_CREATE, false}, NONE, {0}},
    {SYS_truncate, plain, {NONE, 0, USE_MODIFY, true}, NONE, {0}},
    {SYS_renameat2, sys_modify_rename, {0, 1, USE_MODIFY, false}, 4, {2, 3, USE_REMOVE, false}},
};

static int query_volume(struct trap *trap, const struct path_call *call, const char *path)
{
    struct resolution found;
    if (pseudo_fs_lacks(path))
        return trap_fail(trap, ENOENT);
    if (operand_find_first(trap, call, path, &found))
        return -1;
    return found.error ? 0 : sys_stat_volume(trap, found.entry, trap->call.data.args[1]);
}

static int read_attributes(struct trap *trap, const struct path_call *call, const char *path)
{
    struct resolution found;
    if (operand_find_first(trap, call, path, &found))
        return -1;
    return found.error ? 0 : sys_xattr_read(trap, found.entry);
}

static int make_node(struct trap *trap, const struct path_call *call, const char *path)
{
    if (!S_ISFIFO(operand_argument(trap, call->first.path + 1)))
        return run_fall_back(trap->sandbox, "it makes the device or socket %s", path);
    return plain(trap, call, path);
}

/* A compile goes home for these. */
static const struct path_call generic_calls[] = {
#ifdef SYS_open
    {SYS_chown, sys_modify_owner, {NONE, 0, USE_STATUS, true}, NONE, {0}},
    {SYS_lchown, sys_modify_owner, {NONE, 0, USE_STATUS, false}, NONE, {0}},
    {SYS_link, sys_modify_link, {NONE, 0, USE_STATUS, false}, NONE, {NONE, 1, USE_CREATE, false}},
    {SYS_mknod, make_node, {NONE, 0, USE_CREATE, false}, NONE, {0}},
#endif
    {SYS_fchownat, sys_modify_owner, {0, 1, USE_STATUS, true}, 4, {0}},
    {SYS_linkat, sys_modify_link, {0, 1, USE_STATUS, false}, 4, {2, 3, USE_CREATE, false}},
    {SYS_mknodat, make_node, {0, 1, USE_CREATE, false}, NONE, {0}},
    {SYS_utimensat, sys_modify_time, {0, 1, USE_MODIFY, true}, 3, {0}},
    {SYS_statfs, query_volume, {NONE, 0, USE_STATUS, true}, NONE, {0}},
    {SYS_setxattr, sys_xattr_write, {NONE, 0, USE_MODIFY, true}, NONE, {0}},
    {SYS_lsetxattr, sys_xattr_write, {NONE, 0, USE_MODIFY, false}, NONE, {0}},
    {SYS_removexattr, sys_xattr_write, {NONE, 0, USE_MODIFY, true}, NONE, {0}},
    {SYS_lremovexattr, sys_xattr_write, {NONE, 0, USE_MODIFY, false}, NONE, {0}},
    {SYS_getxattr, read_attributes, {NONE, 0, USE_STATUS, true}, NONE, {0}},
    {SYS_lgetxattr, read_attributes, {NONE, 0, USE_STATUS, false}, NONE, {0}},
    {SYS_listxattr, read_attributes, {NONE, 0, USE_STATUS, true}, NONE, {0}},
    {SYS_llistxattr, read_attributes, {NONE, 0, USE_STATUS, false}, NONE, {0}},
};

static const struct path_call *find_call(const struct path_call *table, size_t count, int number)
{
    for (size_t i = 0; i < count; i++)
        if (table[i].number == number)
            return &table[i];
    return NULL;
}

bool sys_path_handle(struct trap *trap)
{
    char path[LIMIT_PATH];
    if (trap->sandbox->run.task.is_generic && trap->call.data.nr == SYS_statx)
        return false;
    const struct path_call *call = find_call(calls, COUNT_OF(calls), trap->call.data.nr);
    if (!call && (trap->sandbox->run.task.is_generic || lto_quirks_makes_jobserver(trap)))
        call = find_call(generic_calls, COUNT_OF(generic_calls), trap->call.data.nr);
    uint64_t address = call ? trap->call.data.args[call->first.path] : 0;
    if (!call || (!address && call->number == SYS_utimensat)) /* that is futimens */
        return false;
    if (trap_read_text(trap, address, path))
        call->handle(trap, call, path);
    else if (!address && !(operand_argument(trap, call->flags) & AT_EMPTY_PATH))
        trap_fail(trap, EFAULT); /* Rust's library probes for statx so */
    else
        run_fall_back(trap->sandbox, "it passed a path that cannot be read");
    return true;
}
