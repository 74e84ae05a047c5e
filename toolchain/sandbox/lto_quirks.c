/* What the programs behind LTO need beyond a compiler's calls: lld, lto-wrapper, and the make,
 * touch and mv that it runs. Each is let off only what cannot reach the result. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_resolve.h"
#include "toolchain/sandbox/sys.h"

static bool is_run_by(const struct trap *trap, const char *name)
{
    char program[LIMIT_PATH];
    return trap_read_proc_link(trap, "exe", program) && text_starts_with(path_name(program), name);
}

static bool is_linker(const struct trap *trap)
{
    return is_run_by(trap, "ld") || is_run_by(trap, "lld") || is_run_by(trap, "lto-wrapper");
}

bool lto_quirks_makes_jobserver(const struct trap *trap)
{
    return trap->call.data.nr == SYS_mknodat && is_run_by(trap, "make");
}

bool lto_quirks_open(struct trap *trap, const char *path, int flags)
{
    if (!text_starts_with(path, "/proc/") && !text_starts_with(path, "/sys/"))
        return false;
    /* LLVM counts cores here, and complains if it is missing. With none it uses one thread. */
    if (!strcmp(path, "/proc/cpuinfo") && is_linker(trap)) {
        const struct input_entry *empty = input_tree_find(&trap->sandbox->tree, "/dev/null");
        trap_return_file(trap, materialize_open(trap->sandbox, empty, O_RDONLY), flags, path);
        return true;
    }
    return (is_linker(trap) || is_run_by(trap, "mv")) && pseudo_fs_open(trap, path, flags);
}

static bool is_own_file(const struct trap *trap, int fd)
{
    const struct input_entry *entry = trap_entry_of(trap, fd);
    return entry && changes_is_dirty(trap->sandbox, entry);
}

/* make seeks only lto-wrapper's temporary files there, so the sandbox's own listing will do. */
static bool make_lists_scratch(const struct trap *trap, int fd)
{
    const struct input_entry *dir = trap_entry_of(trap, fd);
    return dir && !strcmp(dir->path, "/tmp") && is_run_by(trap, "make");
}

bool lto_quirks_handle(struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    char path[LIMIT_PATH];
    switch (trap->call.data.nr) {
    case SYS_setresuid: /* only one id is mapped */
    case SYS_setresgid:
        return is_run_by(trap, "make");
    case SYS_getdents64:
        return make_lists_scratch(trap, (int)args[0]);
    case SYS_utimensat:
        return !args[1] && is_run_by(trap, "touch") && is_own_file(trap, (int)args[0]);
    case SYS_statfs:
        if (!trap_read_text(trap, args[0], path) || !pseudo_fs_lacks(path))
            return false;
        trap_fail(trap, ENOENT);
        return true;
    default:
        return false;
    }
}
