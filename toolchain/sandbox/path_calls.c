#include "toolchain/sandbox/path_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "toolchain/files/elf.h"
#include "toolchain/sandbox/labels.h"
#include "toolchain/sandbox/memo.h"
#include "toolchain/sandbox/place.h"
#include "toolchain/sandbox/resolve.h"

#define NONE (-1)
#define SELF "/proc/self/"

/* A path argument: which arguments hold its folder and its text, and what is done with it. */
struct operand {
    int folder, path;
    enum use use;
    bool follow;
};

struct path_call {
    int number;
    int (*handle)(struct trap *trap, const struct path_call *call, const char *path);
    struct operand first;
    int flags; /* the argument with flags, a mode or a buffer */
    struct operand second;
};

static int argument(const struct trap *trap, int index)
{
    return index == NONE ? 0 : (int)trap->call.data.args[index];
}

/* On success, the reply is the error if there is one. */
static int find(struct trap *trap, struct operand operand, const char *path, struct found *found)
{
    int folder = operand.folder == NONE ? AT_FDCWD : argument(trap, operand.folder);
    struct entry *from = path[0] == '/' ? trap->sandbox->view.root : trap_entry_of(trap, folder);
    *found = (struct found){.error = ENOENT};
    if (path[0] && !from)
        return run_unfit(trap->sandbox, "it used a folder that has no path");
    if (path[0] && resolve(trap->sandbox, from, path, operand.follow, operand.use, found))
        return -1;
    if (path[0])
        labels_note(trap->sandbox, from, path, labels_uses(operand.use, operand.follow));
    return found->error ? trap_fail(trap, found->error) : 0;
}

static int plain(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    struct operand operand = call->first;
    operand.follow &= !(argument(trap, call->flags) & AT_SYMLINK_NOFOLLOW);
    return find(trap, operand, path, &found);
}

static int two_paths(struct trap *trap, const struct path_call *call, const char *path)
{
    char second[LIMIT_PATH];
    struct found found;
    if (argument(trap, call->flags) ||
        !trap_read_text(trap, trap->call.data.args[call->second.path], second))
        return run_unfit(trap->sandbox, "it renames or links %s in an unusual way", path);
    if (find(trap, call->first, path, &found))
        return -1;
    return found.error ? 0 : find(trap, call->second, second, &found);
}

/* A program that the task wrote could be loaded as a library. */
static bool is_own_program(struct sandbox *sandbox, const struct found *found)
{
    if (found->kind != FACT_FILE || found->error || !resolve_is_touched(sandbox, found->entry))
        return false;
    int fd = place_open(sandbox, found->entry, O_RDONLY | O_NONBLOCK);
    bool is_program = fd >= 0 && elf_is_program(fd);
    if (fd >= 0)
        close(fd);
    return is_program;
}

static int open_file(struct trap *trap, const struct path_call *call, const char *path)
{
    int flags = call->flags == NONE ? O_CREAT | O_WRONLY | O_TRUNC : argument(trap, call->flags);
    bool is_exclusive = flags & O_CREAT && flags & O_EXCL;
    struct operand operand = call->first;
    struct found found;
    struct run *run = &trap->sandbox->run;
    run->trace.read_time_zone |= trace_is_time_zone(path, strings_value(&run->task.env, "TZ"));
    if (run->trace.read_time_zone && !run->clock_is_fixed)
        return run_unfit(trap->sandbox, "it reads the clock (__DATE__, __TIME__ or the like)");
    if (trace_is_tuning_file(path))
        return trap_fail(trap, ENOENT);
    if ((flags & O_TMPFILE) == O_TMPFILE)
        return trap_fail(trap, EOPNOTSUPP);
    operand.follow = !(flags & O_NOFOLLOW) && !is_exclusive;
    operand.use = flags & (O_PATH | O_DIRECTORY)  ? USE_STATUS
                  : is_exclusive                  ? USE_CREATE
                  : flags & O_TRUNC               ? USE_DISCARD
                  : flags & (O_ACCMODE | O_CREAT) ? USE_MODIFY
                                                  : USE_READ;
    if (flags & O_APPEND && operand.use == USE_MODIFY && (flags & O_ACCMODE) != O_WRONLY)
        return run_unfit(trap->sandbox, "it both reads and appends to %s", path);
    if (flags & O_APPEND && operand.use == USE_MODIFY)
        operand.use = USE_APPEND;
    if (find(trap, operand, path, &found))
        return -1;
    trap->sandbox->is_tainted |= operand.use == USE_READ && is_own_program(trap->sandbox, &found);
    return 0;
}

static int check_access(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    struct operand operand = call->first;
    int mode = argument(trap, operand.path + 1);
    if (!strcmp(path, SELF "exe") || !strcmp(path, SELF "fd"))
        return trap_return(trap, 0);
    operand.follow = !(argument(trap, call->flags) & AT_SYMLINK_NOFOLLOW);
    if (find(trap, operand, path, &found))
        return -1;
    if (found.error || resolve_is_touched(trap->sandbox, found.entry) || found.entry->is_fixed)
        return 0;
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
    struct entry *from = path[0] == '/' ? trap->sandbox->view.root : trap_entry_of(trap, AT_FDCWD);
    if (!from)
        return run_unfit(trap->sandbox, "it used a folder that has no path");
    int result = path[0] ? memo_resolve(trap->sandbox, from, path, &answer) : ENOENT;
    if (result < 0)
        return -1;
    bool is_told =
        !*answer || trap_write(trap, trap->call.data.args[2], span_of(answer, strlen(answer) + 1));
    return is_told ? trap_return(trap, result) : trap_fail(trap, EFAULT);
}

static int read_link(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    char target[LIMIT_PATH];
    if (argument(trap, call->first.folder) == SHORTCUT_FD)
        return resolve_whole(trap, path);
    if (!is_own_proc_link(path)) {
        if (find(trap, call->first, path, &found))
            return -1;
        return found.error || found.kind == FACT_LINK ? 0 : trap_fail(trap, EINVAL);
    }
    size_t room = (unsigned)argument(trap, call->flags + 1);
    if (!trap_read_proc_link(trap, path + strlen(SELF), target))
        return run_unfit(trap->sandbox, "it reads %s, which differs from PC to PC", path);
    struct span answer = span_of(target, MIN_OF(strlen(target), room));
    return trap_write(trap, trap->call.data.args[call->flags], answer)
               ? trap_return(trap, (int64_t)answer.size)
               : trap_fail(trap, EFAULT);
}

static int read_interpreter(struct sandbox *sandbox, struct entry *program)
{
    char interpreter[LIMIT_PATH];
    int fd = place_open(sandbox, program, O_RDONLY | O_NONBLOCK);
    bool is_program = fd >= 0 && elf_is_program(fd);
    if (is_program)
        program->interpreter = mem_copy_text(elf_interpreter(fd, interpreter) ? interpreter : "");
    if (fd >= 0)
        close(fd);
    /* A script may read any variable, and only a compiler's variables travel. */
    return is_program ? 0 : run_unfit(sandbox, "it runs the script %s", program->path);
}

static bool is_compiler_part(const char *name)
{
    return strstr(name, "gcc") || strstr(name, "g++") || text_starts_with(name, "cc1") ||
           text_starts_with(name, "clang") || !strcmp(name, "as") || text_ends_with(name, "-as") ||
           text_ends_with(name, "objcopy");
}

/* The kernel opens a program's loader without a trap. */
static int execute(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    if (find(trap, call->first, path, &found))
        return -1;
    if (found.error || found.kind != FACT_FILE)
        return 0;
    if (resolve_is_touched(trap->sandbox, found.entry))
        return run_unfit(trap->sandbox, "it runs %s, which it wrote", path);
    trap->sandbox->is_tainted |= !is_compiler_part(found.entry->name);
    if (!found.entry->interpreter && read_interpreter(trap->sandbox, found.entry))
        return -1;
    char loader[LIMIT_PATH];
    text_copy(loader, sizeof loader, found.entry->interpreter ? found.entry->interpreter : "");
    return *loader ? find(trap, call->first, loader, &found) : 0;
}

static int change_folder(struct trap *trap, const struct path_call *call, const char *path)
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
    {SYS_stat, plain, {NONE, 0, USE_STATUS, true}, NONE, {0}},
    {SYS_lstat, plain, {NONE, 0, USE_STATUS, false}, NONE, {0}},
    {SYS_unlink, plain, {NONE, 0, USE_DISCARD, false}, NONE, {0}},
    {SYS_rmdir, plain, {NONE, 0, USE_DISCARD, false}, NONE, {0}},
    {SYS_mkdir, plain, {NONE, 0, USE_CREATE, false}, NONE, {0}},
    {SYS_chmod, plain, {NONE, 0, USE_MODIFY, true}, NONE, {0}},
    {SYS_symlink, plain, {NONE, 1, USE_CREATE, false}, NONE, {0}},
    {SYS_rename, two_paths, {NONE, 0, USE_MODIFY, false}, NONE, {NONE, 1, USE_DISCARD, false}},
#endif
#ifdef SYS_renameat
    {SYS_renameat, two_paths, {0, 1, USE_MODIFY, false}, NONE, {2, 3, USE_DISCARD, false}},
#endif
#ifdef SYS_newfstatat
    {SYS_newfstatat, plain, {0, 1, USE_STATUS, true}, 3, {0}},
#endif
    {SYS_openat, open_file, {0, 1, USE_READ, true}, 2, {0}},
    {SYS_readlinkat, read_link, {0, 1, USE_EXISTENCE, false}, 2, {0}},
    {SYS_statx, plain, {0, 1, USE_STATUS, true}, 2, {0}},
    {SYS_faccessat, check_access, {0, 1, USE_EXISTENCE, true}, NONE, {0}},
    {SYS_faccessat2, check_access, {0, 1, USE_EXISTENCE, true}, 3, {0}},
    {SYS_execve, execute, {NONE, 0, USE_READ, true}, NONE, {0}},
    {SYS_chdir, change_folder, {NONE, 0, USE_STATUS, true}, NONE, {0}},
    {SYS_unlinkat, plain, {0, 1, USE_DISCARD, false}, NONE, {0}},
    {SYS_mkdirat, plain, {0, 1, USE_CREATE, false}, NONE, {0}},
    {SYS_fchmodat, plain, {0, 1, USE_MODIFY, true}, NONE, {0}},
    {SYS_symlinkat, plain, {1, 2, USE_CREATE, false}, NONE, {0}},
    {SYS_truncate, plain, {NONE, 0, USE_MODIFY, true}, NONE, {0}},
    {SYS_renameat2, two_paths, {0, 1, USE_MODIFY, false}, 4, {2, 3, USE_DISCARD, false}},
};

bool path_calls_handle(struct trap *trap)
{
    for (const struct path_call *call = calls; call < calls + COUNT_OF(calls); call++) {
        char path[LIMIT_PATH];
        if (call->number != trap->call.data.nr)
            continue;
        if (trap_read_text(trap, trap->call.data.args[call->first.path], path))
            call->handle(trap, call, path);
        else
            run_unfit(trap->sandbox, "it passed a path that cannot be read");
        return true;
    }
    return false;
}
