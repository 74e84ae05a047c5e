/* What the programs behind LTO need beyond a compiler's calls: lld, lto-wrapper, and the make,
 * touch and mv that it runs. Each is let off only what cannot reach the result. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/sys.h"

#define LINKERS "ld* lld* rust-lld lto-wrapper*"

bool lto_quirks_makes_jobserver(struct sandbox *sandbox, const struct trap *trap)
{
    return trap->call.data.nr == SYS_mknodat && caller_is(sandbox, trap, "make*");
}

bool lto_quirks_open(struct sandbox *sandbox, struct trap *trap, const char *path, int flags)
{
    if (!text_starts_with(path, "/proc/") && !text_starts_with(path, "/sys/"))
        return false;
    /* LLVM counts cores here, and complains if it is missing. With none it uses one thread. */
    if (!strcmp(path, "/proc/cpuinfo") && caller_is(sandbox, trap, LINKERS)) {
        const struct input_entry *empty = input_tree_find(&sandbox->tree, "/dev/null");
        caller_give_file(sandbox, trap, materialize_open(sandbox, empty, O_RDONLY), flags, path);
        return true;
    }
    return caller_is(sandbox, trap, LINKERS " mv*") && pseudo_fs_open(sandbox, trap, path, flags);
}

int lto_quirks_handle(struct sandbox *sandbox, struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    const struct input_entry *entry;
    char path[LIMIT_PATH];
    switch (trap->call.data.nr) {
    case SYS_setresuid: /* only one id is mapped */
    case SYS_setresgid:
        return caller_is(sandbox, trap, "make*") ? 0 : SYS_UNHANDLED;
    case SYS_getdents64:
        /* make seeks only lto-wrapper's temporary files there, so the sandbox's listing will do. */
        entry = caller_entry(sandbox, trap, (int)args[0]);
        return entry && !strcmp(entry->path, "/tmp") && caller_is(sandbox, trap, "make*")
                   ? 0
                   : SYS_UNHANDLED;
    case SYS_utimensat:
        entry = args[1] ? NULL : caller_entry(sandbox, trap, (int)args[0]);
        return changes_is_dirty(sandbox, entry) && caller_is(sandbox, trap, "touch*")
                   ? 0
                   : SYS_UNHANDLED;
    case SYS_statfs:
        return trap_read_text(trap, args[0], path) && pseudo_fs_lacks(path)
                   ? trap_fail(trap, ENOENT)
                   : SYS_UNHANDLED;
    default:
        return SYS_UNHANDLED;
    }
}
