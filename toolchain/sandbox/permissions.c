#include "toolchain/sandbox/permissions.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "toolchain/sandbox/dirs.h"
#include "toolchain/sandbox/materialize.h"

#define OWNER_SHIFT 6

static mode_t granted(const struct fact *fact)
{
    return (~fact->traits.denied & (R_OK | W_OK | X_OK)) << OWNER_SHIFT;
}

mode_t rights_dir_mode(const struct fact *fact)
{
    return ((fact->mode ? fact->mode : 0755) & ~(mode_t)S_IRWXU) | granted(fact);
}

const struct entry *rights_nearest_untouched(const struct sandbox *sandbox,
                                             const struct entry *entry)
{
    while (entry->parent && resolve_is_touched(sandbox, entry))
        entry = entry->parent;
    return entry;
}

int rights_check_change(struct sandbox *sandbox, enum use use, struct found *found)
{
    struct run *run = &sandbox->run;
    const struct entry *entry = found->entry;
    const struct fact *fact = &entry->fact;
    const struct traits *traits = &fact->traits;
    bool is_foreign = traits->uid != run->task.persona.uid;
    bool is_refused = use == USE_REMOVE ? entry->parent && entry->parent->fact.traits.denied & W_OK
                                        : use != USE_MODIFY && traits->denied & W_OK;
    if (is_foreign && is_refused) {
        found->error = EACCES;
        return 0;
    }
    if (is_foreign)
        return run_unfit(sandbox, "it changes %s, which is another user's", entry->path);
    if (use == USE_REMOVE && fact->kind != FACT_DIR) {
        run->has_removed_link |= fact->inode != 0;
        return 0;
    }
    mode_t compared = fact->kind == FACT_DIR ? S_IRWXU : S_IRUSR | S_IWUSR;
    if (fact->kind != FACT_LINK &&
        (traits->special_bits || (fact->kind == FACT_DIR && traits->denied & X_OK) ||
         (granted(fact) ^ fact->mode) & compared))
        return run_unfit(sandbox, "it changes %s, whose mode does not say who may", entry->path);
    if (fact->inode)
        return run_unfit(sandbox, "it changes %s, which has other hard links", entry->path);
    run->has_touched_attributes |= traits->has_attributes || traits->gid != run->task.persona.gid;
    return 0;
}

int rights_check_search(struct sandbox *sandbox, const struct entry *dir, const char *rest)
{
    struct stat status;
    if (!sandbox->run.task.is_general || !rest[strspn(rest, "/")])
        return 0;
    bool is_own = resolve_is_touched(sandbox, dir) || dirs_is_retouched(sandbox, dir);
    /* The origin says how a name in one of its own fails. */
    if (is_own ? !place_look(sandbox, dir, &status) || !S_ISDIR(status.st_mode) ||
                     status.st_mode & S_IXUSR
               : !(dir->placed_traits.denied & X_OK) || rest[strspn(rest, "/")] != '.')
        return 0;
    return run_unfit(sandbox, "it looks into %s, which it may not search", dir->path);
}

int rights_check_root(struct sandbox *sandbox, const struct entry *entry, mode_t mode, enum use use)
{
    const struct task *task = &sandbox->run.task;
    mode_t needed = S_ISDIR(mode)                                                 ? S_IRWXU
                    : use == USE_STATUS || use == USE_REMOVE || use == USE_CREATE ? 0
                    : use == USE_READ                                             ? S_IRUSR
                                      : S_IRUSR | S_IWUSR;
    if (!task->is_general || task->persona.uid || (mode & needed) == needed)
        return 0;
    return run_unfit(sandbox, "it needs root's rights for %s", entry->path);
}
