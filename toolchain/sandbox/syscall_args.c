#include "toolchain/sandbox/syscall_args.h"

#include <errno.h>
#include <fcntl.h>

#include "toolchain/sandbox/cache_trace.h"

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
