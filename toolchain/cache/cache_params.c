#include "toolchain/cache/cache_params.h"

#include <stdlib.h>

#include "base/limits.h"
#include "base/path.h"

void terms_write(const struct terms *terms, struct wire_out *message)
{
    if (terms->mode == CACHE_OFF)
        return;
    struct wire_out out = wire_put_map(message, "cache");
    wire_put_uint(&out, "mode", terms->mode);
    wire_put_text(&out, "root", terms->root);
    wire_put_uint(&out, "family", terms->family);
    wire_put_bool(&out, "clock_is_fixed", terms->clock_is_fixed);
    wire_put_bool(&out, "loosen", terms->may_loosen);
    wire_put_uint(&out, "cpu", terms->processor);
    wire_put_bytes(&out, "sources", span_of(&terms->sources, sizeof terms->sources));
}

void terms_read(struct terms *terms, const wire_value *message)
{
    const wire_value *map = wire_get(message, "cache");
    char root[LIMIT_PATH];
    uint64_t mode = wire_uint(map, "mode"), family = wire_uint(map, "family");
    *terms = (struct terms){0};
    if (!mode || mode > CACHE_SHARED || family > COMPILER_CLANG ||
        !wire_text(map, "root", root, sizeof root) || !path_is_clean(root) ||
        !wire_exact(map, "sources", &terms->sources, sizeof terms->sources))
        return;
    terms->mode = (enum cache_mode)mode;
    terms->root = mem_copy_text(root);
    terms->family = (enum compiler_family)family;
    terms->clock_is_fixed = wire_bool(map, "clock_is_fixed");
    terms->may_loosen = wire_bool(map, "loosen");
    terms->processor = wire_uint(map, "cpu");
}

void terms_free(struct terms *terms)
{
    free(terms->root);
    *terms = (struct terms){0};
}
