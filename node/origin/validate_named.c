#include "node/origin/validate_named.h"

#include <stdlib.h>

#include "base/path.h"

static int check_path(struct catalog *catalog, const struct seen *seen, const char *path,
                      struct err *err)
{
    /* By the catalog alone: whatever a result observed has just been compared with the disk. */
    const struct item *item = catalog_find(catalog, path);
    for (size_t i = 0; item && i < seen->ids.count; i++)
        if (seen->ids.items[i] == item->id)
            return 0;
    return err_set(err, "the result did not observe %s", path);
}

int named_check(const struct request *request, const struct seen *seen, bool is_mapped,
                struct err *err)
{
    struct catalog *catalog = request->origin->catalog;
    const struct strings *sources = &request->plan.sources;
    char *program = path_join(request->task.cwd, request->task.program);
    int status = is_mapped ? 0 : check_path(catalog, seen, program, err);
    free(program);
    for (size_t i = 0; !status && i < sources->count; i++)
        status = check_path(catalog, seen, sources->items[i], err);
    return status;
}
