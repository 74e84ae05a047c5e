/* Extended attributes do not travel, so a general task goes home if a file may have any. An `entry`
 * is NULL for a file with no name. */
#include "toolchain/sandbox/sys.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "toolchain/sandbox/permissions.h"

#define ACL_HEADER 4
#define ACL_ENTRY 8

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
