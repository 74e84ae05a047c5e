/* The calls that move or remove a path, or set its mode, time or owner. */
#include "toolchain/sandbox/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "toolchain/sandbox/cache_trace.h"
#include "toolchain/sandbox/changes.h"
#include "toolchain/sandbox/dirs.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/permissions.h"
#include "toolchain/sandbox/stdin.h"
#include "toolchain/sandbox/stdout.h"

static bool is_origins_dir(const struct trap *trap, const struct resolution *found)
{
    return !found->error && found->kind == FACT_DIR && !found->entry->is_fixed &&
           !changes_is_dirty(trap->sandbox, found->entry);
}

/* The kernel cannot tell whether it is empty at home. */
static int prepare_to_remove(struct trap *trap, const struct resolution *found)
{
    if (!is_origins_dir(trap, found))
        return 0;
    struct sandbox *sandbox = trap->sandbox;
    struct input_entry *held;
    struct resolution inner;
    int holds = dirs_hold_clean(sandbox, found->entry, &held);
    if (holds <= 0)
        return holds ? -1 : dirs_take(sandbox, found->entry);
    if (path_resolve(sandbox, found->entry, held->name, false, USE_EXISTENCE, &inner))
        return -1;
    return inner.error || inner.kind == FACT_OPAQUE ? trap_fail(trap, ENOTEMPTY)
                                                    : materialize_status(sandbox, held);
}

/* On two file systems at home, though the sandbox has one. */
static bool lie_apart(const struct trap *trap, const struct resolution *a,
                      const struct resolution *b)
{
    if (!a->entry->parent || !b->entry->parent)
        return false;
    return changes_nearest_clean(trap->sandbox, a->entry->parent)->placed_attrs.device !=
           changes_nearest_clean(trap->sandbox, b->entry->parent)->placed_attrs.device;
}

/* Only among its own files, as sem_open does. One that remains sends the task home at the end. */
int sys_modify_link(struct trap *trap, const struct path_call *call, const char *path)
{
    char second[LIMIT_PATH];
    struct resolution from, to;
    struct stat status;
    if (operand_argument(trap, call->flags) ||
        !trap_read_text(trap, trap->call.data.args[call->second.path], second))
        return run_fall_back(trap->sandbox, "it makes a hard link");
    if (operand_find(trap, call->first, path, &from) || from.error)
        return from.error ? 0 : -1;
    const struct dirty_file *dirty = changes_find(trap->sandbox, from.entry);
    if (!changes_is_dirty(trap->sandbox, from.entry) || (dirty && dirty->only_appends) ||
        !materialize_stat(trap->sandbox, from.entry, &status) ||
        changes_find_source(trap->sandbox, &status))
        return run_fall_back(trap->sandbox, "it makes a hard link");
    if (operand_find(trap, call->second, second, &to))
        return -1;
    return !to.error && lie_apart(trap, &from, &to) ? trap_fail(trap, EXDEV) : 0;
}

int sys_modify_stop_appending(struct trap *trap)
{
    struct sandbox *sandbox = trap->sandbox;
    struct resolution found;
    const struct input_entry *entry = trap_entry_of(trap, operand_argument(trap, 0));
    const struct dirty_file *dirty = entry ? changes_find(sandbox, entry) : NULL;
    if (!dirty || !dirty->only_appends)
        return 0;
    return path_resolve(sandbox, sandbox->tree.root, entry->path, false, USE_MODIFY, &found);
}

int sys_modify_rename(struct trap *trap, const struct path_call *call, const char *path)
{
    char second[LIMIT_PATH];
    struct resolution from, to;
    struct path_operand target = call->second;
    int flags = operand_argument(trap, call->flags);
    if (flags & ~RENAME_NOREPLACE ||
        !trap_read_text(trap, trap->call.data.args[target.path], second))
        return run_fall_back(trap->sandbox, "it renames %s in an unusual way", path);
    if (flags)
        target.use = USE_CREATE;
    if (operand_find(trap, call->first, path, &from) ||
        (!trap->reply.error && operand_find(trap, target, second, &to)))
        return -1;
    if (trap->reply.error)
        return 0;
    if (!from.error && (!to.error || to.error == EEXIST) && lie_apart(trap, &from, &to))
        return trap_fail(trap, EXDEV);
    if (from.error || to.error || from.kind != FACT_DIR)
        return 0;
    trap->sandbox->run.cwd = NULL;
    return prepare_to_remove(trap, &to) ? -1 : dirs_take(trap->sandbox, from.entry);
}

int sys_modify_remove(struct trap *trap, const struct path_call *call, const char *path)
{
    struct resolution found;
    bool removes_dir = call->number == SYS_unlinkat && operand_argument(trap, 2) & AT_REMOVEDIR;
#ifdef SYS_rmdir
    removes_dir |= call->number == SYS_rmdir;
#endif
    /* A program that has run out of room tidies up, which would hide that. */
    if ((trap->sandbox->run.task.is_generic && changes_check_space(trap->sandbox, 0)) ||
        operand_find(trap, call->first, path, &found))
        return -1;
    return removes_dir ? prepare_to_remove(trap, &found) : 0;
}

static int refuse_device(struct trap *trap, const struct resolution *found)
{
    if (found->error || !found->entry->is_fixed)
        return 0;
    return run_fall_back(trap->sandbox, "it changes the device %s", found->entry->path);
}

int sys_modify_note_mode(struct trap *trap, const struct resolution *found)
{
    if (refuse_device(trap, found))
        return -1;
    return is_origins_dir(trap, found) && !dirs_mark_dirty(trap->sandbox, found->entry) ? -1 : 0;
}

/* Placing files moves a directory's time in the sandbox, so the one that was asked for is kept. */
static int note_time(struct trap *trap, const struct resolution *found)
{
    struct timespec times[2] = {{0}, {.tv_nsec = UTIME_NOW}};
    uint64_t address = trap->call.data.args[2];
    if (refuse_device(trap, found))
        return -1;
    if (address && !trap_read(trap, address, times, sizeof times))
        return 0;
    /* Each file system cuts such a time short in its own way. */
    if (times[1].tv_nsec < UTIME_OMIT && times[1].tv_sec != (int32_t)times[1].tv_sec)
        return run_fall_back(trap->sandbox, "it sets a time before 1902 or after 2037");
    if (!is_origins_dir(trap, found) || times[1].tv_nsec == UTIME_OMIT)
        return 0;
    struct dirty_dir *dirty_dir = dirs_mark_dirty(trap->sandbox, found->entry);
    if (!dirty_dir)
        return -1;
    dirty_dir->has_time = true;
    dirty_dir->noted_ns = clock_read_ns(CLOCK_REALTIME);
    dirty_dir->mtime_ns =
        times[1].tv_nsec == UTIME_NOW ? dirty_dir->noted_ns : clock_nanoseconds(times[1]);
    return 0;
}

int sys_modify_mode(struct trap *trap, const struct path_call *call, const char *path)
{
    struct resolution found;
    int fd = pseudo_fs_descriptor(path);
    /* The C library's way to chmod without following a link. */
    const struct input_entry *entry = fd < 0 ? NULL : trap_entry_of(trap, fd);
    if (operand_find(trap, call->first, entry ? entry->path : path, &found) ||
        sys_modify_note_mode(trap, &found))
        return -1;
    if (!entry || found.error)
        return 0;
    int file = materialize_open(trap->sandbox, entry, O_RDONLY | O_NONBLOCK);
    bool is_set = file >= 0 && !fchmod(file, (mode_t)operand_argument(trap, call->first.path + 1));
    if (file >= 0)
        close(file);
    return is_set ? trap_return(trap, 0) : trap_refuse(trap);
}

int sys_modify_time(struct trap *trap, const struct path_call *call, const char *path)
{
    struct resolution found;
    if (!path[0])
        return trap_refuse(trap);
    return operand_find_first(trap, call, path, &found) ? -1 : note_time(trap, &found);
}

int sys_modify_refuse_stream(struct trap *trap)
{
    struct sandbox *sandbox = trap->sandbox;
    struct stat status;
    if (!trap_stat(trap, operand_argument(trap, 0), &status) ||
        !(stdout_find(sandbox, &status) || stdin_is(sandbox, &status) ||
          stdin_is_other(sandbox, &status)))
        return 0;
    return run_fall_back(sandbox, "it sets the mode, time or owner of a stream that it inherits");
}

int sys_modify_fd(struct trap *trap)
{
    struct sandbox *sandbox = trap->sandbox;
    struct resolution found;
    const struct input_entry *entry = trap_entry_of(trap, operand_argument(trap, 0));
    if (sys_modify_refuse_stream(trap))
        return -1;
    if (!entry)
        return 0;
    if (!entry->is_fixed && !changes_is_dirty(sandbox, entry) &&
        materialize_current(entry) == PLACED_BIND)
        return run_fall_back(sandbox, "it changes the program %s while it has it open",
                             entry->path);
    if (path_resolve(sandbox, sandbox->tree.root, entry->path, false, USE_MODIFY, &found))
        return -1;
    if (!found.rests_on_changes)
        cache_trace_note(sandbox, sandbox->tree.root, entry->path,
                         cache_trace_uses(USE_MODIFY, false));
    return trap->call.data.nr == SYS_utimensat ? note_time(trap, &found)
                                               : sys_modify_note_mode(trap, &found);
}

int sys_modify_check_owner(struct trap *trap, int index, const struct input_entry *entry)
{
    const struct credentials *credentials = &trap->sandbox->run.task.credentials;
    uint32_t uid = (uint32_t)trap->call.data.args[index];
    uint32_t gid = (uint32_t)trap->call.data.args[index + 1];
    const struct input_entry *known = entry ? changes_nearest_clean(trap->sandbox, entry) : NULL;
    const struct file_attrs *attrs = known ? &known->placed_attrs : NULL;
    bool is_plainly_own =
        !known || (known == entry ? attrs->uid == credentials->uid &&
                                        attrs->gid == credentials->gid && !attrs->special_bits
                                  : !(attrs->special_bits & S_ISGID) &&
                                        !trap->sandbox->run.changed_xattr_file);
    if (is_plainly_own && (uid == UINT32_MAX || uid == credentials->uid) &&
        (gid == UINT32_MAX || gid == credentials->gid))
        return 0;
    return run_fall_back(trap->sandbox, "it gives a file to another user or group");
}

int sys_modify_owner(struct trap *trap, const struct path_call *call, const char *path)
{
    struct resolution found = {0};
    if (!path[0] && operand_argument(trap, call->flags) & AT_EMPTY_PATH)
        found.entry = trap_entry_of(trap, operand_argument(trap, call->first.dir));
    else if (operand_find_first(trap, call, path, &found) || found.error)
        return found.error ? 0 : -1;
    return sys_modify_check_owner(trap, call->first.path + 1, found.entry) ? -1
                                                                           : trap_return(trap, 0);
}
