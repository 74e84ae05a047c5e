#include "toolchain/cache/cache_params.h"

#include <stdlib.h>

#include "base/limits.h"
#include "base/path.h"

void cache_params_write(const struct cache_params *params, struct wire_out *message)
{
    if (params->mode == CACHE_OFF)
        return;
    struct wire_out out = wire_put_map(message, "cache");
    wire_put_uint(&out, "mode", params->mode);
    wire_put_text(&out, "root", params->root);
    wire_put_uint(&out, "family", params->family);
    wire_put_bool(&out, "clock_is_fixed", params->clock_is_fixed);
    wire_put_bool(&out, "loosen", params->tries_cpp_key);
    wire_put_uint(&out, "cpu", params->processor);
    wire_put_bytes(&out, "sources", span_of(&params->sources, sizeof params->sources));
}

void cache_params_read(struct cache_params *params, const wire_value *message)
{
    const wire_value *map = wire_get(message, "cache");
    char root[LIMIT_PATH];
    uint64_t mode = wire_uint(map, "mode"), family = wire_uint(map, "family");
    *params = (struct cache_params){0};
    if (!mode || mode > CACHE_SHARED || family > COMPILER_CLANG ||
        !wire_text(map, "root", root, sizeof root) || !path_is_clean(root) ||
        !wire_exact(map, "sources", &params->sources, sizeof params->sources))
        return;
    params->mode = (enum cache_mode)mode;
    params->root = mem_copy_text(root);
    params->family = (enum compiler_family)family;
    params->clock_is_fixed = wire_bool(map, "clock_is_fixed");
    params->tries_cpp_key = wire_bool(map, "loosen");
    params->processor = wire_uint(map, "cpu");
}

void cache_params_free(struct cache_params *params)
{
    free(params->root);
    *params = (struct cache_params){0};
}
