#include "toolchain/sandbox/sys_modify.h"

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
#include "toolchain/sandbox/pseudo_fs.h"
#include "toolchain/sandbox/stdin.h"
#include "toolchain/sandbox/stdout.h"

static bool is_origins_dir(const struct trap *trap, const struct found *found)
{
    return !found->error && found->kind == FACT_DIR && !found->entry->is_fixed &&
           !resolve_is_touched(trap->sandbox, found->entry);
}

/* The kernel cannot tell whether it is empty at home. */
static int prepare_to_remove(struct trap *trap, const struct found *found)
{
    if (!is_origins_dir(trap, found))
        return 0;
    struct sandbox *sandbox = trap->sandbox;
    struct entry *held;
    struct found inner;
    int holds = dirs_hold_untouched(sandbox, found->entry, &held);
    if (holds <= 0)
        return holds ? -1 : dirs_take(sandbox, found->entry);
    if (resolve(sandbox, found->entry, held->name, false, USE_EXISTENCE, &inner))
        return -1;
    return inner.error || inner.kind == FACT_OPAQUE ? trap_fail(trap, ENOTEMPTY)
                                                    : place_status(sandbox, held);
}

/* On two file systems at home, though the sandbox has one. */
static bool lie_apart(const struct trap *trap, const struct found *a, const struct found *b)
{
    if (!a->entry->parent || !b->entry->parent)
        return false;
    return rights_nearest_untouched(trap->sandbox, a->entry->parent)->placed_traits.device !=
           rights_nearest_untouched(trap->sandbox, b->entry->parent)->placed_traits.device;
}

/* Only among its own files, as sem_open does. One that remains sends the task home at the end. */
int change_calls_link(struct trap *trap, const struct path_call *call, const char *path)
{
    char second[LIMIT_PATH];
    struct found from, to;
    struct stat status;
    if (operand_argument(trap, call->flags) ||
        !trap_read_text(trap, trap->call.data.args[call->second.path], second))
        return run_unfit(trap->sandbox, "it makes a hard link");
    if (operand_find(trap, call->first, path, &from) || from.error)
        return from.error ? 0 : -1;
    const struct touch *touch = changes_find(trap->sandbox, from.entry);
    if (!resolve_is_touched(trap->sandbox, from.entry) || (touch && touch->only_appends) ||
        !place_look(trap->sandbox, from.entry, &status) ||
        changes_find_source(trap->sandbox, &status))
        return run_unfit(trap->sandbox, "it makes a hard link");
    if (operand_find(trap, call->second, second, &to))
        return -1;
    return !to.error && lie_apart(trap, &from, &to) ? trap_fail(trap, EXDEV) : 0;
}

int change_calls_stop_appending(struct trap *trap)
{
    struct sandbox *sandbox = trap->sandbox;
    struct found found;
    const struct entry *entry = trap_entry_of(trap, operand_argument(trap, 0));
    const struct touch *touch = entry ? changes_find(sandbox, entry) : NULL;
    if (!touch || !touch->only_appends)
        return 0;
    return resolve(sandbox, sandbox->view.root, entry->path, false, USE_MODIFY, &found);
}

int change_calls_rename(struct trap *trap, const struct path_call *call, const char *path)
{
    char second[LIMIT_PATH];
    struct found from, to;
    struct operand target = call->second;
    int flags = operand_argument(trap, call->flags);
    if (flags & ~RENAME_NOREPLACE ||
        !trap_read_text(trap, trap->call.data.args[target.path], second))
        return run_unfit(trap->sandbox, "it renames %s in an unusual way", path);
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

int change_calls_remove(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    bool removes_dir = call->number == SYS_unlinkat && operand_argument(trap, 2) & AT_REMOVEDIR;
#ifdef SYS_rmdir
    removes_dir |= call->number == SYS_rmdir;
#endif
    /* A program that has run out of room tidies up, which would hide that. */
    if ((trap->sandbox->run.task.is_general && changes_check_room(trap->sandbox, 0)) ||
        operand_find(trap, call->first, path, &found))
        return -1;
    return removes_dir ? prepare_to_remove(trap, &found) : 0;
}

static int refuse_device(struct trap *trap, const struct found *found)
{
    if (found->error || !found->entry->is_fixed)
        return 0;
    return run_unfit(trap->sandbox, "it changes the device %s", found->entry->path);
}

int change_calls_note_mode(struct trap *trap, const struct found *found)
{
    if (refuse_device(trap, found))
        return -1;
    return is_origins_dir(trap, found) && !dirs_retouch(trap->sandbox, found->entry) ? -1 : 0;
}

/* Placing files moves a directory's time in the sandbox, so the one that was asked for is kept. */
static int note_time(struct trap *trap, const struct found *found)
{
    struct timespec times[2] = {{0}, {.tv_nsec = UTIME_NOW}};
    uint64_t address = trap->call.data.args[2];
    if (refuse_device(trap, found))
        return -1;
    if (address && !trap_read(trap, address, times, sizeof times))
        return 0;
    /* Each file system cuts such a time short in its own way. */
    if (times[1].tv_nsec < UTIME_OMIT && times[1].tv_sec != (int32_t)times[1].tv_sec)
        return run_unfit(trap->sandbox, "it sets a time before 1902 or after 2037");
    if (!is_origins_dir(trap, found) || times[1].tv_nsec == UTIME_OMIT)
        return 0;
    struct retouch *retouch = dirs_retouch(trap->sandbox, found->entry);
    if (!retouch)
        return -1;
    retouch->has_time = true;
    retouch->noted_ns = clock_read_ns(CLOCK_REALTIME);
    retouch->mtime_ns =
        times[1].tv_nsec == UTIME_NOW ? retouch->noted_ns : clock_nanoseconds(times[1]);
    return 0;
}

int change_calls_mode(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    int fd = machine_descriptor(path);
    /* The C library's way to chmod without following a link. */
    const struct entry *entry = fd < 0 ? NULL : trap_entry_of(trap, fd);
    if (operand_find(trap, call->first, entry ? entry->path : path, &found) ||
        change_calls_note_mode(trap, &found))
        return -1;
    if (!entry || found.error)
        return 0;
    int file = place_open(trap->sandbox, entry, O_RDONLY | O_NONBLOCK);
    bool is_set = file >= 0 && !fchmod(file, (mode_t)operand_argument(trap, call->first.path + 1));
    if (file >= 0)
        close(file);
    return is_set ? trap_return(trap, 0) : trap_refuse(trap);
}

int change_calls_time(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    if (!path[0])
        return trap_refuse(trap);
    return operand_find_first(trap, call, path, &found) ? -1 : note_time(trap, &found);
}

int change_calls_refuse_stream(struct trap *trap)
{
    struct sandbox *sandbox = trap->sandbox;
    struct stat status;
    if (!trap_stat(trap, operand_argument(trap, 0), &status) ||
        !(output_find(sandbox, &status) || input_is(sandbox, &status) ||
          input_is_other(sandbox, &status)))
        return 0;
    return run_unfit(sandbox, "it sets the mode, time or owner of a stream that it inherits");
}

int change_calls_by_descriptor(struct trap *trap)
{
    struct sandbox *sandbox = trap->sandbox;
    struct found found;
    const struct entry *entry = trap_entry_of(trap, operand_argument(trap, 0));
    if (change_calls_refuse_stream(trap))
        return -1;
    if (!entry)
        return 0;
    if (!entry->is_fixed && !resolve_is_touched(sandbox, entry) &&
        place_current(entry) == PLACED_BIND)
        return run_unfit(sandbox, "it changes the program %s while it has it open", entry->path);
    if (resolve(sandbox, sandbox->view.root, entry->path, false, USE_MODIFY, &found))
        return -1;
    if (!found.rests_on_changes)
        labels_note(sandbox, sandbox->view.root, entry->path, labels_uses(USE_MODIFY, false));
    return trap->call.data.nr == SYS_utimensat ? note_time(trap, &found)
                                               : change_calls_note_mode(trap, &found);
}

int change_calls_check_owner(struct trap *trap, int index, const struct entry *entry)
{
    const struct persona *persona = &trap->sandbox->run.task.persona;
    uint32_t uid = (uint32_t)trap->call.data.args[index];
    uint32_t gid = (uint32_t)trap->call.data.args[index + 1];
    const struct entry *known = entry ? rights_nearest_untouched(trap->sandbox, entry) : NULL;
    const struct traits *traits = known ? &known->placed_traits : NULL;
    bool is_plainly_own =
        !known ||
        (known == entry
             ? traits->uid == persona->uid && traits->gid == persona->gid && !traits->special_bits
             : !(traits->special_bits & S_ISGID) && !trap->sandbox->run.has_touched_attributes);
    if (is_plainly_own && (uid == UINT32_MAX || uid == persona->uid) &&
        (gid == UINT32_MAX || gid == persona->gid))
        return 0;
    return run_unfit(trap->sandbox, "it gives a file to another user or group");
}

int change_calls_owner(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found = {0};
    if (!path[0] && operand_argument(trap, call->flags) & AT_EMPTY_PATH)
        found.entry = trap_entry_of(trap, operand_argument(trap, call->first.dir));
    else if (operand_find_first(trap, call, path, &found) || found.error)
        return found.error ? 0 : -1;
    return change_calls_check_owner(trap, call->first.path + 1, found.entry) ? -1
                                                                             : trap_return(trap, 0);
}
