#include "toolchain/sandbox/change_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "toolchain/sandbox/changes.h"
#include "toolchain/sandbox/folders.h"
#include "toolchain/sandbox/labels.h"
#include "toolchain/sandbox/machine.h"
#include "toolchain/sandbox/place.h"

static bool is_origins_folder(const struct trap *trap, const struct found *found)
{
    return !found->error && found->kind == FACT_FOLDER && !found->entry->is_fixed &&
           !resolve_is_touched(trap->sandbox, found->entry);
}

/* The kernel cannot tell whether it is empty at home. */
static int prepare_to_remove(struct trap *trap, const struct found *found)
{
    if (!is_origins_folder(trap, found))
        return 0;
    int holds = folders_hold_untouched(trap->sandbox, found->entry);
    if (holds)
        return holds < 0 ? -1 : trap_fail(trap, ENOTEMPTY);
    return folders_take(trap->sandbox, found->entry);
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
        (!from.error && operand_find(trap, target, second, &to)))
        return -1;
    if (from.error || to.error || from.kind != FACT_FOLDER)
        return 0;
    trap->sandbox->run.cwd = NULL;
    return prepare_to_remove(trap, &to) ? -1 : folders_take(trap->sandbox, from.entry);
}

int change_calls_remove(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    bool removes_folder = call->number == SYS_unlinkat && operand_argument(trap, 2) & AT_REMOVEDIR;
#ifdef SYS_rmdir
    removes_folder |= call->number == SYS_rmdir;
#endif
    /* A program that has run out of room tidies up, which would hide that. */
    if ((trap->sandbox->run.task.is_general && changes_check_room(trap->sandbox)) ||
        operand_find(trap, call->first, path, &found))
        return -1;
    return removes_folder ? prepare_to_remove(trap, &found) : 0;
}

static int note_mode(struct trap *trap, const struct found *found)
{
    return is_origins_folder(trap, found) && !folders_retouch(trap->sandbox, found->entry) ? -1 : 0;
}

/* Placing files moves a folder's time in the sandbox, so the one that was asked for is kept. */
static int note_time(struct trap *trap, const struct found *found)
{
    struct timespec times[2] = {{0}, {.tv_nsec = UTIME_NOW}};
    uint64_t address = trap->call.data.args[2];
    if (!is_origins_folder(trap, found) ||
        (address && !trap_read(trap, address, times, sizeof times)) ||
        times[1].tv_nsec == UTIME_OMIT)
        return 0;
    struct retouch *retouch = folders_retouch(trap->sandbox, found->entry);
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
        note_mode(trap, &found))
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

int change_calls_by_descriptor(struct trap *trap)
{
    struct sandbox *sandbox = trap->sandbox;
    struct found found;
    const struct entry *entry = trap_entry_of(trap, operand_argument(trap, 0));
    if (!entry)
        return 0;
    if (!entry->is_fixed && !resolve_is_touched(sandbox, entry) &&
        place_current(entry) == PLACED_BIND)
        return run_unfit(sandbox, "it changes the program %s while it has it open", entry->path);
    if (resolve(sandbox, sandbox->view.root, entry->path, false, USE_MODIFY, &found))
        return -1;
    if (!found.rests_on_changes)
        labels_note(sandbox, sandbox->view.root, entry->path, labels_uses(USE_MODIFY, false));
    return trap->call.data.nr == SYS_fchmod ? note_mode(trap, &found) : note_time(trap, &found);
}

int change_calls_check_owner(struct trap *trap, int index)
{
    const struct persona *persona = &trap->sandbox->run.task.persona;
    uint32_t uid = (uint32_t)trap->call.data.args[index];
    uint32_t gid = (uint32_t)trap->call.data.args[index + 1];
    if ((uid == UINT32_MAX || uid == persona->uid) && (gid == UINT32_MAX || gid == persona->gid))
        return 0;
    return run_unfit(trap->sandbox, "it gives a file to another user or group");
}

int change_calls_owner(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    if (change_calls_check_owner(trap, call->first.path + 1) ||
        (path[0] && operand_find_first(trap, call, path, &found)))
        return -1;
    return trap->reply.error ? 0 : trap_return(trap, 0);
}
