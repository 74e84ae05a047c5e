/* Checks that a result changes only what its command may, and plants no symlink that leads out. */
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/inputs/validate.h"
#include "toolchain/policy/realpath.h"

/* Where "name/.." leads depends on what the name is made to be later. */
static bool climbs_midway(const char *target)
{
    while (text_starts_with(target, "../") || text_starts_with(target, "./"))
        target = strchr(target, '/') + 1;
    return strstr(target, "/../") || text_ends_with(target, "/..");
}

/* The disk does not have the result's own symlinks yet, so it cannot say where such a path
 * leads. */
static bool passes_new_symlink(const struct hashmap *new_symlinks, const char *dir,
                               const char *target)
{
    bool passes = false;
    for (const char *slash = target; !passes && (slash = strchr(slash + 1, '/'));) {
        char *start = mem_copy_bytes(target, (size_t)(slash - target));
        char *step = realpath_nofollow(dir, start);
        passes = hashmap_get(new_symlinks, span_of_text(step));
        free(step);
        free(start);
    }
    return passes;
}

static bool is_open_already(const struct plan *plan, const char *path)
{
    struct stat status;
    return access_may_change(plan->policy, path) ||
           (!lstat(path, &status) && S_ISREG(status.st_mode) &&
            access_disclosure(plan->policy, path, &status) == DISCLOSE_CONTENT);
}

/* A later command that names a symlink has its other end served, so a lender must not choose
 * that. */
static int check_target(const struct plan *plan, const struct hashmap *new_symlinks,
                        const char *path, const char *target, struct err *err)
{
    bool is_safe = plan->writes_freely && *target && !climbs_midway(target);
    if (is_safe) {
        char *dir = path_parent(path), *end = realpath_of(dir, target);
        is_safe = !passes_new_symlink(new_symlinks, dir, target) && is_open_already(plan, end);
        free(end);
        free(dir);
    }
    return is_safe
               ? 0
               : err_set(err, "it makes the symlink %s, which %s", path,
                         plan->writes_freely ? "may lead out of the project" : "no compiler does");
}

static void add_symlink(struct strings *symlinks, const char *path, const char *target)
{
    strings_add(symlinks, path);
    strings_add(symlinks, target);
}

static int check_path(const struct plan *plan, const char *path, struct err *err)
{
    if (access_may_change(plan->policy, path))
        return 0;
    return err_set(err, "it writes %s, which is %s", path,
                   plan->writes_freely ? "outside the project, or a dot-path that is closed to it"
                                       : "not one of its outputs");
}

/* All that a moved directory holds counts as changed, and each symlink in it as new. */
static int check_move(const struct plan *plan, const struct change *move, struct strings *symlinks,
                      size_t *budget, struct err *err)
{
    FTS *walk = fts_open((char *[]){move->from, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int status = walk && plan->writes_freely ? 0 : err_set(err, "it moves %s", move->from);
    for (const FTSENT *file; !status && (file = fts_read(walk));) {
        char target[LIMIT_PATH] = "";
        char *moved = mem_format("%s%s", move->path, file->fts_path + strlen(move->from));
        if (file->fts_info != FTS_DP && !(*budget)--)
            status = err_set(err, "it moves more than %d files", LIMIT_CHANGES);
        else
            status = check_path(plan, file->fts_path, err);
        if (file->fts_info == FTS_SL && readlink(file->fts_path, target, sizeof target - 1) > 0)
            add_symlink(symlinks, moved, target);
        free(moved);
    }
    if (walk)
        fts_close(walk);
    return status;
}

int validate_outputs(const struct plan *plan, const struct result *result, struct err *err)
{
    struct hashmap new_symlinks = {0};
    struct strings symlinks = {0}; /* each path is followed by its target */
    size_t budget = LIMIT_CHANGES;
    int status = 0;
    for (size_t i = 0; !status && i < result->changes.count; i++) {
        const struct change *change = &result->changes.items[i];
        struct buf target = {0};
        status = check_path(plan, change->path, err);
        if (!status && change->kind == CHANGE_MOVE)
            status = check_move(plan, change, &symlinks, &budget, err);
        if (change->kind == CHANGE_SYMLINK)
            add_symlink(&symlinks, change->path,
                        decompress_block(change->content, LIMIT_PATH - 1, &target, NULL)
                            ? ""
                            : buf_text(&target));
        buf_free(&target);
    }
    for (size_t i = 0; i < symlinks.count; i += 2)
        hashmap_put(&new_symlinks, span_of_text(symlinks.items[i]), symlinks.items[i]);
    for (size_t i = 0; !status && i < symlinks.count; i += 2)
        status = check_target(plan, &new_symlinks, symlinks.items[i], symlinks.items[i + 1], err);
    hashmap_free(&new_symlinks, NULL);
    strings_free(&symlinks);
    return status;
}
