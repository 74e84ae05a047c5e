/* The calls that move or remove a path, or set its mode, time, owner or attributes. */
#include "toolchain/sandbox/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "toolchain/sandbox/cache_trace.h"
#include "toolchain/sandbox/dirs.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/stdin.h"
#include "toolchain/sandbox/stdout.h"

#define ACL_HEADER 4
#define ACL_ENTRY 8

static bool is_origins_dir(struct sandbox *sandbox, const struct resolution *found)
{
    return !found->error && found->kind == FACT_DIR && !found->entry->is_fixed &&
           !changes_is_dirty(sandbox, found->entry);
}

/* The kernel cannot tell whether it is empty on the origin. */
static int prepare_to_remove(struct sandbox *sandbox, struct trap *trap,
                             const struct resolution *found)
{
    if (!is_origins_dir(sandbox, found))
        return 0;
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

/* On two file systems on the origin, though the sandbox has one. */
static bool cross_devices(struct sandbox *sandbox, const struct resolution *a,
                          const struct resolution *b)
{
    if (!a->entry->parent || !b->entry->parent)
        return false;
    return changes_nearest_clean(sandbox, a->entry->parent)->placed_attrs.device !=
           changes_nearest_clean(sandbox, b->entry->parent)->placed_attrs.device;
}

/* Only among its own files, as sem_open does. One that remains makes the task run locally after
 * all. */
static int make_hard_link(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    struct resolution from, to;
    struct stat status;
    if (call->flags || !trap_read_text(trap, call->second.address, call->second.text))
        return run_fall_back(sandbox, "it makes a hard link");
    if (sys_path_resolve(sandbox, trap, &call->first, USE_STATUS, &from))
        return -1;
    if (from.error)
        return 0;
    const struct dirty_file *dirty = changes_find(sandbox, from.entry);
    if (!changes_is_dirty(sandbox, from.entry) || (dirty && dirty->only_appends) ||
        !materialize_stat(sandbox, from.entry, &status) || changes_find_source(sandbox, &status))
        return run_fall_back(sandbox, "it makes a hard link");
    if (sys_path_resolve(sandbox, trap, &call->second, USE_CREATE, &to))
        return -1;
    return !to.error && cross_devices(sandbox, &from, &to) ? trap_fail(trap, EXDEV) : 0;
}

int sys_modify_stop_appending(struct sandbox *sandbox, struct trap *trap)
{
    struct resolution found;
    const struct input_entry *entry = caller_entry(sandbox, trap, (int)trap->call.data.args[0]);
    const struct dirty_file *dirty = entry ? changes_find(sandbox, entry) : NULL;
    if (!dirty || !dirty->only_appends)
        return 0;
    return path_resolve(sandbox, sandbox->tree.root, entry->path, false, USE_MODIFY, &found);
}

static int rename_path(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    struct resolution from, to;
    if (call->flags & ~RENAME_NOREPLACE ||
        !trap_read_text(trap, call->second.address, call->second.text))
        return run_fall_back(sandbox, "it renames %s in an unusual way", call->first.text);
    if (sys_path_resolve(sandbox, trap, &call->first, USE_MODIFY, &from))
        return -1;
    if (trap->reply.error)
        return 0;
    if (sys_path_resolve(sandbox, trap, &call->second, call->flags ? USE_CREATE : USE_REMOVE, &to))
        return -1;
    if (trap->reply.error)
        return 0;
    if (!from.error && (!to.error || to.error == EEXIST) && cross_devices(sandbox, &from, &to))
        return trap_fail(trap, EXDEV);
    if (!from.error && !to.error)
        rustc_quirks_note_rename(sandbox, to.entry);
    if (from.error || to.error || from.kind != FACT_DIR)
        return 0;
    sandbox->run.cwd = NULL;
    return prepare_to_remove(sandbox, trap, &to) ? -1 : dirs_take(sandbox, from.entry);
}

static int remove_path(struct sandbox *sandbox, struct trap *trap, const struct path_call *call)
{
    struct resolution found;
    rustc_quirks_send_metadata(sandbox);
    /* A program that has run out of space tidies up, which would hide that. */
    if (sandbox->run.task.is_generic && changes_check_space(sandbox, 0))
        return -1;
    if (sys_path_resolve(sandbox, trap, &call->first, USE_REMOVE, &found))
        return -1;
    return call->flags & AT_REMOVEDIR ? prepare_to_remove(sandbox, trap, &found) : 0;
}

static int refuse_device(struct sandbox *sandbox, const struct resolution *found)
{
    if (found->error || !found->entry->is_fixed)
        return 0;
    return run_fall_back(sandbox, "it changes the device %s", found->entry->path);
}

static int note_mode(struct sandbox *sandbox, const struct resolution *found)
{
    if (refuse_device(sandbox, found))
        return -1;
    return is_origins_dir(sandbox, found) && !dirs_mark_dirty(sandbox, found->entry) ? -1 : 0;
}

/* Placing files moves a directory's time in the sandbox, so the one that was asked for is kept. */
static int note_time(struct sandbox *sandbox, struct trap *trap, const struct resolution *found)
{
    struct timespec times[2] = {{0}, {.tv_nsec = UTIME_NOW}};
    uint64_t address = trap->call.data.args[2];
    if (refuse_device(sandbox, found))
        return -1;
    if (address && !trap_read(trap, address, times, sizeof times))
        return 0;
    /* Each file system cuts such a time short in its own way. */
    if (times[1].tv_nsec < UTIME_OMIT && times[1].tv_sec != (int32_t)times[1].tv_sec)
        return run_fall_back(sandbox, "it sets a time before 1902 or after 2037");
    if (!is_origins_dir(sandbox, found) || times[1].tv_nsec == UTIME_OMIT)
        return 0;
    struct dirty_dir *dirty_dir = dirs_mark_dirty(sandbox, found->entry);
    if (!dirty_dir)
        return -1;
    dirty_dir->has_time = true;
    dirty_dir->noted_ns = clock_read_ns(CLOCK_REALTIME);
    dirty_dir->mtime_ns =
        times[1].tv_nsec == UTIME_NOW ? dirty_dir->noted_ns : clock_nanoseconds(times[1]);
    return 0;
}

static int set_mode(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    struct resolution found;
    int fd = pseudo_fs_descriptor(call->first.text);
    /* The C library's way to chmod without following a symlink. */
    const struct input_entry *entry = fd < 0 ? NULL : caller_entry(sandbox, trap, fd);
    if (entry)
        text_copy(call->first.text, sizeof call->first.text, entry->path);
    if (sys_path_resolve(sandbox, trap, &call->first, USE_MODIFY, &found) ||
        note_mode(sandbox, &found))
        return -1;
    if (!entry || found.error)
        return 0;
    int file = materialize_open(sandbox, entry, O_RDONLY | O_NONBLOCK);
    bool is_set = file >= 0 && !fchmod(file, (mode_t)call->rest[0]);
    file_close(file);
    return is_set ? trap_return(trap, 0) : caller_refuse(sandbox, trap);
}

/* Ends the run if the first argument is a descriptor that stands in for one of the origin's. */
static int refuse_stream(struct sandbox *sandbox, struct trap *trap)
{
    struct stat status;
    if (!caller_stat(sandbox, trap, (int)trap->call.data.args[0], &status) ||
        !(stdout_find(sandbox, &status) || stdin_is(sandbox, &status) ||
          stdin_is_other(sandbox, &status)))
        return 0;
    return run_fall_back(sandbox, "it sets the mode, time or owner of a stream that it inherits");
}

int sys_modify_fd(struct sandbox *sandbox, struct trap *trap)
{
    struct resolution found;
    const struct input_entry *entry = caller_entry(sandbox, trap, (int)trap->call.data.args[0]);
    if (refuse_stream(sandbox, trap))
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
    return trap->call.data.nr == SYS_utimensat ? note_time(sandbox, trap, &found)
                                               : note_mode(sandbox, &found);
}

/* Whether it has the task's user and group on the origin too. */
static bool is_plainly_own(const struct sandbox *sandbox, const struct input_entry *entry)
{
    const struct credentials *credentials = &sandbox->run.task.credentials;
    const struct input_entry *known = changes_nearest_clean(sandbox, entry);
    const struct file_attrs *attrs = &known->placed_attrs;
    if (known != entry)
        return !(attrs->special_bits & S_ISGID) && !sandbox->run.changed_xattr_file;
    return attrs->uid == credentials->uid && attrs->gid == credentials->gid && !attrs->special_bits;
}

/* A chown to these two ids is let pass only if it changes nothing. */
static int keep_owner(struct sandbox *sandbox, struct trap *trap, const __u64 *ids,
                      const struct input_entry *entry)
{
    const struct credentials *credentials = &sandbox->run.task.credentials;
    uint32_t uid = (uint32_t)ids[0], gid = (uint32_t)ids[1];
    if ((!entry || is_plainly_own(sandbox, entry)) &&
        (uid == UINT32_MAX || uid == credentials->uid) &&
        (gid == UINT32_MAX || gid == credentials->gid))
        return trap_return(trap, 0);
    return run_fall_back(sandbox, "it gives a file to another user or group");
}

int sys_modify_fd_owner(struct sandbox *sandbox, struct trap *trap, int fd)
{
    if (refuse_stream(sandbox, trap))
        return -1;
    return keep_owner(sandbox, trap, &trap->call.data.args[1], caller_entry(sandbox, trap, fd));
}

/* Extended attributes are not sent, so a generic task runs locally if a file may have any. `entry`
 * is NULL for a file with no name. */
static int refuse_attributes(struct sandbox *sandbox, const struct input_entry *entry)
{
    /* A new file has those of a default ACL. */
    if (entry && (changes_nearest_clean(sandbox, entry)->placed_attrs.has_attributes ||
                  (changes_is_dirty(sandbox, entry) && sandbox->run.changed_xattr_file)))
        return run_fall_back(sandbox, "it uses the extended attributes of %s", entry->path);
    return 0;
}

int sys_xattr_read(struct sandbox *sandbox, struct trap *trap, const struct input_entry *entry)
{
    int call = trap->call.data.nr;
    if (refuse_attributes(sandbox, entry))
        return -1;
    bool lists = call == SYS_listxattr || call == SYS_llistxattr || call == SYS_flistxattr;
    return lists ? trap_return(trap, 0) : trap_fail(trap, ENODATA);
}

int sys_xattr_check_write(struct sandbox *sandbox, struct trap *trap,
                          const struct input_entry *entry)
{
    char name[LIMIT_PATH] = "";
    int call = trap->call.data.nr;
    bool sets = call == SYS_setxattr || call == SYS_lsetxattr || call == SYS_fsetxattr;
    uint64_t size = sets ? trap->call.data.args[3] : 0;
    trap_read_text(trap, trap->call.data.args[1], name);
    if (!strcmp(name, "system.posix_acl_access")
            ? size > ACL_HEADER + 3 * ACL_ENTRY
            : strcmp(name, "system.posix_acl_default") != 0 || size > ACL_HEADER)
        return run_fall_back(sandbox, "it sets extended attributes");
    return refuse_attributes(sandbox, entry);
}

int sys_modify(struct sandbox *sandbox, struct trap *trap, struct path_call *call)
{
    const struct path_arg *path = &call->first;
    struct resolution found;
    switch (call->op) {
    case PATH_UNLINK:
        return remove_path(sandbox, trap, call);
    case PATH_RENAME:
        return rename_path(sandbox, trap, call);
    case PATH_CHMOD:
        return set_mode(sandbox, trap, call);
    case PATH_LINK:
        return make_hard_link(sandbox, trap, call);
    case PATH_CHOWN:
        if (!path->text[0] && call->flags & AT_EMPTY_PATH)
            return keep_owner(sandbox, trap, call->rest, caller_entry(sandbox, trap, path->dir_fd));
        if (sys_path_resolve(sandbox, trap, path, USE_STATUS, &found))
            return -1;
        return found.error ? 0 : keep_owner(sandbox, trap, call->rest, found.entry);
    case PATH_UTIMES:
        if (!path->text[0])
            return caller_refuse(sandbox, trap);
        return sys_path_resolve(sandbox, trap, path, USE_MODIFY, &found)
                   ? -1
                   : note_time(sandbox, trap, &found);
    case PATH_SET_XATTR:
        if (sys_path_resolve(sandbox, trap, path, USE_MODIFY, &found))
            return -1;
        if (found.error)
            return 0;
        return sys_xattr_check_write(sandbox, trap, found.entry) ? -1 : note_mode(sandbox, &found);
    default:
        return caller_refuse(sandbox, trap);
    }
}
