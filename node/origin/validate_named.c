#include "node/origin/validate_named.h"

#include <stdlib.h>

#include "base/path.h"

static int check_path(struct file_cache *file_cache, const struct observations *observed,
                      const char *path, struct err *err)
{
    /* By the catalog alone: whatever a result observed has just been compared with the disk. */
    const struct cached_path *item = file_cache_find(file_cache, path);
    for (size_t i = 0; item && i < observed->ids.count; i++)
        if (observed->ids.items[i] == item->id)
            return 0;
    return err_set(err, "the result did not observe %s", path);
}

int result_check_named_files(const struct request *request, const struct observations *observed,
                             bool is_mapped, struct err *err)
{
    struct file_cache *file_cache = request->origin->file_cache;
    const struct strings *sources = &request->plan.sources;
    char *program = path_join(request->task.cwd, request->task.program);
    int status = is_mapped ? 0 : check_path(file_cache, observed, program, err);
    free(program);
    for (size_t i = 0; !status && i < sources->count; i++)
        status = check_path(file_cache, observed, sources->items[i], err);
    return status;
}
