#include "toolchain/sandbox/permissions.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "toolchain/sandbox/dirs.h"
#include "toolchain/sandbox/materialize.h"

#define OWNER_SHIFT 6

static mode_t granted(const struct fact *fact)
{
    return (~fact->attrs.denied & (R_OK | W_OK | X_OK)) << OWNER_SHIFT;
}

mode_t permissions_dir_mode(const struct fact *fact)
{
    return ((fact->mode ? fact->mode : 0755) & ~(mode_t)S_IRWXU) | granted(fact);
}

int permissions_check_change(struct sandbox *sandbox, enum path_use use, struct resolution *found)
{
    struct sandbox_run *run = &sandbox->run;
    const struct input_entry *entry = found->entry;
    const struct fact *fact = &entry->fact;
    const struct file_attrs *attrs = &fact->attrs;
    bool is_foreign = attrs->uid != run->task.credentials.uid;
    bool is_refused = use == USE_REMOVE ? entry->parent && entry->parent->fact.attrs.denied & W_OK
                                        : use != USE_MODIFY && attrs->denied & W_OK;
    if (is_foreign && is_refused) {
        found->error = EACCES;
        return 0;
    }
    if (is_foreign)
        return run_fall_back(sandbox, "it changes %s, which is another user's", entry->path);
    if (use == USE_REMOVE && fact->kind != FACT_DIR) {
        run->has_removed_link |= fact->inode != 0;
        return 0;
    }
    mode_t compared = fact->kind == FACT_DIR ? S_IRWXU : S_IRUSR | S_IWUSR;
    if (fact->kind != FACT_SYMLINK &&
        (attrs->special_bits || (fact->kind == FACT_DIR && attrs->denied & X_OK) ||
         (granted(fact) ^ fact->mode) & compared))
        return run_fall_back(sandbox, "it changes %s, whose mode does not say who may",
                             entry->path);
    if (fact->inode)
        return run_fall_back(sandbox, "it changes %s, which has other hard links", entry->path);
    run->changed_xattr_file |= attrs->has_attributes || attrs->gid != run->task.credentials.gid;
    return 0;
}

int permissions_check_search(struct sandbox *sandbox, const struct input_entry *dir,
                             const char *rest)
{
    struct stat status;
    if (!sandbox->run.task.is_generic || !rest[strspn(rest, "/")])
        return 0;
    bool is_own = changes_is_dirty(sandbox, dir) || dirs_is_dirty(sandbox, dir);
    /* The origin says how a name in one of its own fails. */
    if (is_own ? !materialize_stat(sandbox, dir, &status) || !S_ISDIR(status.st_mode) ||
                     status.st_mode & S_IXUSR
               : !(dir->placed_attrs.denied & X_OK) || rest[strspn(rest, "/")] != '.')
        return 0;
    return run_fall_back(sandbox, "it looks into %s, which it may not search", dir->path);
}

int permissions_check_root(struct sandbox *sandbox, const struct input_entry *entry, mode_t mode,
                           enum path_use use)
{
    const struct task *task = &sandbox->run.task;
    mode_t needed = S_ISDIR(mode)                                                 ? S_IRWXU
                    : use == USE_STATUS || use == USE_REMOVE || use == USE_CREATE ? 0
                    : use == USE_READ                                             ? S_IRUSR
                                      : S_IRUSR | S_IWUSR;
    if (!task->is_generic || task->credentials.uid || (mode & needed) == needed)
        return 0;
    return run_fall_back(sandbox, "it needs root's rights for %s", entry->path);
}
