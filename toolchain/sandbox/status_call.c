#include "toolchain/sandbox/status_call.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "toolchain/sandbox/folders.h"
#include "toolchain/sandbox/machine.h"
#include "toolchain/sandbox/place.h"

static int answer(struct trap *trap, struct stat *status, uint64_t address)
{
    status->st_uid = trap->sandbox->run.task.persona.uid;
    status->st_gid = trap->sandbox->run.task.persona.gid;
    return trap_write(trap, address, span_of(status, sizeof *status)) ? trap_return(trap, 0)
                                                                      : trap_fail(trap, EFAULT);
}

/* A folder's figures come with its listing, if that is served. They are not observed: every shell
 * looks at its folder, which a parallel build changes all the time. */
static int learn_folder(struct sandbox *sandbox, struct entry *folder)
{
    if (folder->listing_id || folder->listing_asked_in == sandbox->run.number)
        return 0;
    folder->listing_asked_in = sandbox->run.number;
    return sandbox_ask(sandbox, folder->path, true, WANT_LISTING) ? -1 : sandbox_await(sandbox);
}

/* A stub has no blocks, a bind has the lender's time, and filling a stub moves its change time. */
static void correct_file(const struct fact *fact, struct stat *status)
{
    status->st_mode = S_IFREG | fact->mode;
    status->st_nlink = fact->inode ? MAX_OF(status->st_nlink, 2) : 1;
    status->st_blocks = (blkcnt_t)((fact->size + 4095) / 4096 * 8);
    status->st_atim = status->st_ctim = status->st_mtim = clock_timespec(fact->mtime_ns);
}

static int correct(struct trap *trap, struct entry *entry, struct stat *status, uint64_t address)
{
    if (S_ISDIR(status->st_mode)) {
        if (learn_folder(trap->sandbox, entry))
            return -1;
        folders_correct_status(trap->sandbox, entry, status);
    } else if (S_ISREG(status->st_mode) && entry->fact.kind == FACT_FILE) {
        correct_file(&entry->fact, status);
    }
    return answer(trap, status, address);
}

static bool is_origins(const struct sandbox *sandbox, const struct entry *entry)
{
    return entry && !entry->is_fixed && !resolve_is_touched(sandbox, entry);
}

int status_call_by_descriptor(struct trap *trap, int fd, uint64_t address)
{
    struct stat status;
    struct entry *entry = trap_entry_of(trap, fd);
    if (!is_origins(trap->sandbox, entry) || !place_look(trap->sandbox, entry, &status))
        return 0;
    return correct(trap, entry, &status, address);
}

int status_call(struct trap *trap, const struct path_call *call, const char *path)
{
    struct found found;
    struct stat status;
    uint64_t address = trap->call.data.args[call->first.path + 1];
    if (!trap->sandbox->run.task.is_general)
        return operand_find_first(trap, call, path, &found);
    if (!path[0] && operand_argument(trap, call->flags) & AT_EMPTY_PATH)
        return status_call_by_descriptor(trap, operand_argument(trap, call->first.folder), address);
    if (machine_descriptor(path) >= 0)
        return trap_stat(trap, machine_descriptor(path), &status) ? answer(trap, &status, address)
                                                                  : trap_fail(trap, ENOENT);
    if (machine_lacks(path))
        return trap_fail(trap, ENOENT);
    if (operand_find_first(trap, call, path, &found))
        return -1;
    if (found.error || !is_origins(trap->sandbox, found.entry) ||
        !place_look(trap->sandbox, found.entry, &status))
        return 0;
    return correct(trap, found.entry, &status, address);
}
