#include "toolchain/inputs/validate_outputs.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/policy/realpath.h"

/* Where "name/.." leads depends on what the name is made to be later. */
static bool climbs_midway(const char *target)
{
    while (text_starts_with(target, "../") || text_starts_with(target, "./"))
        target = strchr(target, '/') + 1;
    return strstr(target, "/../") || text_ends_with(target, "/..");
}

/* The disk does not have the result's own links yet, so it cannot say where such a path leads. */
static bool passes_new_link(const struct table *new_links, const char *dir, const char *target)
{
    bool passes = false;
    for (const char *slash = target; !passes && (slash = strchr(slash + 1, '/'));) {
        char *start = mem_copy_bytes(target, (size_t)(slash - target));
        char *step = resolve_dirs(dir, start);
        passes = table_get(new_links, span_of_text(step));
        free(step);
        free(start);
    }
    return passes;
}

static bool is_open_already(const struct plan *plan, const char *path)
{
    struct stat status;
    return scope_may_change(plan->scope, path) ||
           (!lstat(path, &status) && S_ISREG(status.st_mode) &&
            scope_disclosure(plan->scope, path, &status) == DISCLOSE_CONTENT);
}

/* A later command that names a link has its other end served, so a lender must not choose that. */
static int check_target(const struct plan *plan, const struct table *new_links, const char *link,
                        const char *target, struct err *err)
{
    bool is_safe = plan->is_general && *target && !climbs_midway(target);
    if (is_safe) {
        char *dir = path_parent(link), *end = resolve_path(dir, target);
        is_safe = !passes_new_link(new_links, dir, target) && is_open_already(plan, end);
        free(end);
        free(dir);
    }
    return is_safe ? 0
                   : err_set(err, "it makes the link %s, which %s", link,
                             plan->is_general ? "may lead out of the project" : "no compiler does");
}

static void add_link(struct strings *links, const char *path, const char *target)
{
    strings_add(links, path);
    strings_add(links, target);
}

static int check_path(const struct plan *plan, const char *path, struct err *err)
{
    if (scope_may_change(plan->scope, path))
        return 0;
    return err_set(err, "it writes %s, which is %s", path,
                   plan->is_general ? "outside the project, or a dot-path that is closed to it"
                                    : "not one of its outputs");
}

/* All that a moved directory holds counts as changed, and each link in it as new. */
static int check_move(const struct plan *plan, const struct change *move, struct strings *links,
                      size_t *budget, struct err *err)
{
    FTS *walk = fts_open((char *[]){move->from, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int status = walk && plan->is_general ? 0 : err_set(err, "it moves %s", move->from);
    for (const FTSENT *file; !status && (file = fts_read(walk));) {
        char target[LIMIT_PATH] = "";
        char *moved = mem_format("%s%s", move->path, file->fts_path + strlen(move->from));
        if (file->fts_info != FTS_DP && !(*budget)--)
            status = err_set(err, "it moves more than %d files", LIMIT_CHANGES);
        else
            status = check_path(plan, file->fts_path, err);
        if (file->fts_info == FTS_SL && readlink(file->fts_path, target, sizeof target - 1) > 0)
            add_link(links, moved, target);
        free(moved);
    }
    if (walk)
        fts_close(walk);
    return status;
}

int audit_changes(const struct plan *plan, const struct outcome *outcome, struct err *err)
{
    struct table new_links = {0};
    struct strings links = {0}; /* each path is followed by its target */
    size_t budget = LIMIT_CHANGES;
    int status = 0;
    for (size_t i = 0; !status && i < outcome->changes.count; i++) {
        const struct change *change = &outcome->changes.items[i];
        struct buf target = {0};
        status = check_path(plan, change->path, err);
        if (!status && change->kind == CHANGE_MOVE)
            status = check_move(plan, change, &links, &budget, err);
        if (change->kind == CHANGE_LINK)
            add_link(&links, change->path,
                     decompress_block(change->content, LIMIT_PATH - 1, &target, NULL)
                         ? ""
                         : buf_text(&target));
        buf_free(&target);
    }
    for (size_t i = 0; i < links.count; i += 2)
        table_put(&new_links, span_of_text(links.items[i]), links.items[i]);
    for (size_t i = 0; !status && i < links.count; i += 2)
        status = check_target(plan, &new_links, links.items[i], links.items[i + 1], err);
    table_free(&new_links, NULL);
    strings_free(&links);
    return status;
}
