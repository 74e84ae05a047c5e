#include "toolchain/cache/cache_params.h"

#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/path.h"
#include "base/schema.h"

SCHEMA(cache_params, FIELD("mode", mode), FIELD("family", family),
       FIELD("clock_is_fixed", clock_is_fixed), FIELD("try_cpp_key", tries_cpp_key),
       FIELD("cpu", processor), FIELD("sources", sources));
RECORD(cache_params_root, (struct span, root));
RECORD(cache_params_holder, (const wire_value *, cache));

const char *cache_params_past_scratch(const struct cache_params *params, const char *cwd,
                                      const char *path)
{
    const char *dir = params->scratch_dir;
    if (dir && path[0] != '/')
        dir = cwd[1] && text_starts_with(dir, cwd) && dir[strlen(cwd)] == '/'
                  ? dir + strlen(cwd) + 1
                  : NULL;
    return dir && path_is_within(path, dir) ? path + strlen(dir) : NULL;
}

void cache_params_write(const struct cache_params *params, struct wire_out *message)
{
    if (params->mode == CACHE_OFF)
        return;
    struct wire_out out = wire_put_map(message, WIRE_KEY(cache_params_holder, cache));
    WIRE_WRITE(&out, cache_params, params);
    WIRE_PUT(&out, cache_params_root, span_of_text(params->root));
}

void cache_params_read(struct cache_params *params, const wire_value *message)
{
    const wire_value *map = WIRE_READ(cache_params_holder, message).cache;
    char root[LIMIT_PATH];
    bool is_whole = WIRE_READ_INTO(cache_params, map, params);
    span_to_text(WIRE_READ(cache_params_root, map).root, root, sizeof root);
    if (is_whole && params->mode && params->mode <= CACHE_SHARED &&
        params->family < COMPILER_FAMILY_COUNT && path_is_clean(root))
        params->root = mem_copy_text(root);
    else
        *params = (struct cache_params){0};
}

void cache_params_free(struct cache_params *params)
{
    free(params->root);
    *params = (struct cache_params){0};
}
