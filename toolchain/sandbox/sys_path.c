/* The system calls that take paths. */
#include "toolchain/sandbox/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/reason.h"
#include "toolchain/fs/elf.h"
#include "toolchain/sandbox/cache_trace.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_cache.h"

#define SELF "/proc/self/"

int sys_path_resolve(struct sandbox *sandbox, struct trap *trap, const struct path_arg *arg,
                     enum path_use use, struct resolution *found)
{
    const char *path = arg->text;
    *found = (struct resolution){.error = ENOENT};
    if (!path[0])
        return trap_fail(trap, ENOENT);
    struct input_entry *from =
        path[0] == '/' ? sandbox->tree.root : caller_entry(sandbox, trap, arg->dir_fd);
    if (!from)
        return run_fall_back(sandbox, "it used a directory that has no path");
    if (path_resolve(sandbox, from, path, arg->follow, use, found))
        return -1;
    cache_trace_note_lookup(sandbox, from, path, cache_trace_uses(use, arg->follow), found->error);
    return found->error && !found->fails_by_itself ? trap_fail(trap, found->error) : 0;
}

/* A program that the task wrote could be loaded as a library. */
static bool is_own_program(struct sandbox *sandbox, const struct resolution *found)
{
    if (found->kind != FACT_FILE || found->error || !changes_is_dirty(sandbox, found->entry))
        return false;
    int fd = materialize_open(sandbox, found->entry, O_RDONLY | O_NONBLOCK);
    bool is_program = fd >= 0 && elf_is_program(fd);
    file_close(fd);
    return is_program;
}

/* Whether gfortran is about to compare a new module with the old one. It is shown none, so that the
 * result always holds the module, whatever the old file is. result_apply compares them. */
static bool compares_module(struct sandbox *sandbox, const char *path)
{
    struct stat status;
    const struct input_entry *temp = changes_find_module_temp(sandbox, path);
    return temp && materialize_stat(sandbox, temp, &status);
}

static int open_file(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    const char *path = call->first.text;
    int flags = call->flags;
    struct resolution found;
    struct sandbox_run *run = &sandbox->run;
    if (flags & O_CREAT)
        access_log_note_create(&run->accesses, path);
    if (access_log_note_open(&run->accesses, path, strings_value(&run->task.env, "TZ")))
        return rustc_quirks_check_macros(sandbox) ? -1 : trap_fail(trap, ENOENT);
    run->read_clock = run->accesses.read_time_zone && !run->clock_is_fixed && !run->task.is_generic;
    if (run->read_clock)
        return run_fall_back(sandbox, "%s", reason_of(REASON_CLOCK).text);
    if (access_is_tuning_file(path) || compares_module(sandbox, path) ||
        rustc_quirks_hide(sandbox, trap, path))
        return trap_fail(trap, ENOENT);
    if (run->task.is_generic ? pseudo_fs_open(sandbox, trap, path, flags)
                             : lto_quirks_open(sandbox, trap, path, flags))
        return 0;
    if ((flags & O_TMPFILE) == O_TMPFILE && !run->task.is_generic)
        return trap_fail(trap, EOPNOTSUPP);
    enum path_use use = flags & (O_PATH | O_DIRECTORY)      ? USE_STATUS
                        : flags & O_CREAT && flags & O_EXCL ? USE_CREATE
                        : flags & O_TRUNC                   ? USE_DISCARD
                        : flags & (O_ACCMODE | O_CREAT)     ? USE_MODIFY
                                                            : USE_READ;
    bool appends = flags & O_APPEND && use == USE_MODIFY;
    if (appends && (flags & O_ACCMODE) == O_WRONLY)
        use = USE_APPEND;
    else if (appends && !run->task.is_generic)
        return run_fall_back(sandbox, "it both reads and appends to %s", path);
    if (sys_path_resolve(sandbox, trap, &call->first, use, &found))
        return -1;
    if (run->ptracer.caller)
        run->ptracer.caller->may_block = found.is_fifo;
    if (!sandbox->is_tainted && use == USE_READ)
        sandbox->is_tainted = is_own_program(sandbox, &found);
    if (path_hooks_can_open(flags) && !run->accesses.read_time_zone &&
        call->first.dir_fd == AT_FDCWD)
        path_cache_offer(sandbox, path);
    return 0;
}

static int answer_access(struct sandbox *sandbox, struct trap *trap, const struct resolution *found,
                         int mode)
{
    if (found->kind == FACT_DIR || mode & ~(R_OK | W_OK | X_OK))
        return 0;
    if (found->kind == FACT_OPAQUE && mode & (R_OK | W_OK))
        return run_fall_back(sandbox, "%s is not served to peers", found->entry->path);
    const struct fact *fact = &found->entry->fact;
    uint32_t denied = found->kind != FACT_OPAQUE ? fact->attrs.denied
                      : fact->mode & 0111        ? 0
                                                 : X_OK;
    return denied & (uint32_t)mode ? trap_fail(trap, EACCES) : trap_return(trap, 0);
}

static int check_access(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    struct resolution found;
    const char *path = call->first.text;
    int mode = (int)call->rest[0];
    if (!strcmp(path, SELF "exe") || !strcmp(path, SELF "fd"))
        return trap_return(trap, 0);
    struct stat status;
    if (sandbox->run.task.is_generic && !(mode & X_OK) &&
        caller_stat(sandbox, trap, pseudo_fs_descriptor(path), &status))
        return trap_return(trap, 0);
    if (sandbox->run.task.is_generic && pseudo_fs_lacks(path))
        return trap_fail(trap, ENOENT);
    if (sys_path_resolve(sandbox, trap, &call->first, USE_EXISTENCE, &found))
        return -1;
    if (found.error || changes_is_dirty(sandbox, found.entry) || found.entry->is_fixed)
        return 0;
    if (sandbox->run.task.is_generic)
        return answer_access(sandbox, trap, &found, mode);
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

/* Answers the preloaded library's realpath. */
static int resolve_whole(struct sandbox *sandbox, struct trap *trap, const char *path,
                         uint64_t address)
{
    const char *answer;
    struct input_entry *from =
        path[0] == '/' ? sandbox->tree.root : caller_entry(sandbox, trap, AT_FDCWD);
    if (!from)
        return run_fall_back(sandbox, "it used a directory that has no path");
    if (!path[0])
        return trap_return(trap, ENOENT);
    int error = path_cache_resolve(sandbox, from, path, &answer);
    if (error < 0)
        return -1;
    cache_trace_note_lookup(sandbox, from, path, ACCESS_STAT, error);
    return error ? trap_return(trap, error)
                 : trap_answer(trap, address, span_of(answer, strlen(answer) + 1), 0);
}

static int read_link(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    struct resolution found;
    char target[LIMIT_PATH];
    const char *path = call->first.text;
    if (call->first.dir_fd == PATH_HOOKS_FD && !sandbox->run.task.is_generic)
        return resolve_whole(sandbox, trap, path, call->rest[0]);
    if (!is_own_proc_link(path)) {
        if (sys_path_resolve(sandbox, trap, &call->first, USE_EXISTENCE, &found))
            return -1;
        return found.error || found.kind == FACT_SYMLINK ? 0 : trap_fail(trap, EINVAL);
    }
    if (!caller_proc_link(sandbox, trap, path + strlen(SELF), target))
        return run_fall_back(sandbox, "it reads %s, which differs from PC to PC", path);
    struct span answer = span_of(target, MIN_OF(strlen(target), (unsigned)call->rest[1]));
    return trap_answer(trap, call->rest[0], answer, (int64_t)answer.size);
}

/* Any other mkdir may be a claim, which only one task must win. */
static bool is_mkdir_with_parents(struct sandbox *sandbox, const struct trap *trap)
{
    char path[32];
    struct buf words = {0};
    bool has_option = false;
    text_format(path, sizeof path, "/proc/%d/cmdline", trap->call.pid);
    if (sandbox->run.ptracer.caller && caller_is(sandbox, trap, "mkdir") &&
        !file_read(path, LIMIT_COMMAND, &words, NULL))
        for (const char *text = buf_text(&words), *at = text; at < text + words.size;
             at += strlen(at) + 1)
            has_option |= !strcmp(at, "-p") || !strcmp(at, "--parents");
    buf_free(&words);
    return has_option;
}

static int make_dir(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    struct resolution found;
    sandbox->run.is_making_parents = is_mkdir_with_parents(sandbox, trap);
    int status = sys_path_resolve(sandbox, trap, &call->first, USE_CREATE, &found);
    sandbox->run.is_making_parents = false;
    return status;
}

static int dispatch(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    struct path_arg *path = &call->first;
    struct resolution found;
    switch (call->op) {
    case PATH_OPEN:
        return open_file(sandbox, trap, call);
    case PATH_STAT:
    case PATH_STATX:
        return sys_stat(sandbox, trap, call);
    case PATH_ACCESS:
        return check_access(sandbox, trap, call);
    case PATH_READLINK:
        return read_link(sandbox, trap, call);
    case PATH_EXEC:
        return sys_exec(sandbox, trap, path);
    case PATH_CHDIR:
        sys_path_resolve(sandbox, trap, path, USE_STATUS, &found);
        sandbox->run.cwd = NULL;
        return 0;
    case PATH_TRUNCATE:
        return sys_path_resolve(sandbox, trap, path, USE_MODIFY, &found);
    case PATH_MKDIR:
        return make_dir(sandbox, trap, call);
    case PATH_MKNOD:
        if (!S_ISFIFO((mode_t)call->rest[0]))
            return run_fall_back(sandbox, "it makes the device or socket %s", path->text);
        return sys_path_resolve(sandbox, trap, path, USE_CREATE, &found);
    case PATH_SYMLINK:
        return sys_path_resolve(sandbox, trap, path, USE_CREATE, &found);
    case PATH_STATFS:
        if (pseudo_fs_lacks(path->text))
            return trap_fail(trap, ENOENT);
        if (sys_path_resolve(sandbox, trap, path, USE_STATUS, &found))
            return -1;
        return found.error ? 0 : sys_stat_volume(sandbox, trap, found.entry, call->rest[0]);
    case PATH_GET_XATTR:
        if (sys_path_resolve(sandbox, trap, path, USE_STATUS, &found))
            return -1;
        return found.error ? 0 : sys_xattr_read(sandbox, trap, found.entry);
    default:
        return sys_modify(sandbox, trap, call);
    }
}

int sys_path_handle(struct sandbox *sandbox, struct trap *trap)
{
    struct path_call call;
    bool is_generic = sandbox->run.task.is_generic;
    if (!syscall_decode_path(trap, &call) || (is_generic && call.op == PATH_STATX))
        return SYS_UNHANDLED;
    if (!is_generic && call.op >= PATH_LINK && !lto_quirks_makes_jobserver(sandbox, trap))
        return SYS_UNHANDLED;
    if (call.op == PATH_UTIMES && !call.first.address) /* that is futimens */
        return SYS_UNHANDLED;
    if (trap_read_text(trap, call.first.address, call.first.text))
        return dispatch(sandbox, trap, &call);
    if (!call.first.address && !(call.flags & AT_EMPTY_PATH))
        return trap_fail(trap, EFAULT); /* Rust's library tests for statx so */
    return run_fall_back(sandbox, "it passed a path that cannot be read");
}
