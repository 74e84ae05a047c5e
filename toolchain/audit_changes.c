#include "toolchain/audit_changes.h"

#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/command/resolve.h"

/* Where "name/.." leads depends on what the name is made to be later. */
static bool climbs_midway(const char *target)
{
    while (text_starts_with(target, "../") || text_starts_with(target, "./"))
        target = strchr(target, '/') + 1;
    return strstr(target, "/../") || text_ends_with(target, "/..");
}

/* The disk does not have the result's own links yet, so it cannot say where such a path leads. */
static bool passes_new_link(const struct table *new_links, const char *folder, const char *target)
{
    bool passes = false;
    for (const char *slash = target; !passes && (slash = strchr(slash + 1, '/'));) {
        char *start = mem_copy_bytes(target, (size_t)(slash - target));
        char *step = resolve_folders(folder, start);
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
static int check_link(const struct plan *plan, const struct table *new_links,
                      const struct change *link, struct err *err)
{
    struct buf target = {0};
    bool is_safe = plan->is_general &&
                   !decompress_block(link->content, LIMIT_PATH - 1, &target, NULL) &&
                   *buf_text(&target) && !climbs_midway(buf_text(&target));
    if (is_safe) {
        char *folder = path_parent(link->path), *end = resolve_path(folder, buf_text(&target));
        is_safe =
            !passes_new_link(new_links, folder, buf_text(&target)) && is_open_already(plan, end);
        free(end);
        free(folder);
    }
    buf_free(&target);
    return is_safe ? 0
                   : err_set(err, "it makes the link %s, which %s", link->path,
                             plan->is_general ? "may lead out of the project" : "no compiler does");
}

int audit_changes(const struct plan *plan, const struct outcome *outcome, struct err *err)
{
    struct table new_links = {0};
    struct change *changes = outcome->changes.items;
    int status = 0;
    for (size_t i = 0; !status && i < outcome->changes.count; i++) {
        if (!scope_may_change(plan->scope, changes[i].path))
            status =
                err_set(err, "it writes %s, which is %s", changes[i].path,
                        plan->is_general ? "outside the project, or a dot-path that is closed to it"
                                         : "not one of its outputs");
        if (changes[i].kind == CHANGE_LINK)
            table_put(&new_links, span_of_text(changes[i].path), &changes[i]);
    }
    for (size_t i = 0; !status && i < outcome->changes.count; i++)
        if (changes[i].kind == CHANGE_LINK)
            status = check_link(plan, &new_links, &changes[i], err);
    table_free(&new_links, NULL);
    return status;
}
