#include "toolchain/inputs/invalidation.h"

#include <stdlib.h>

static int compare_keys(const void *left, const void *right)
{
    const struct invalidation_key *a = left, *b = right;
    return (a->path_hash > b->path_hash) - (a->path_hash < b->path_hash);
}

static void add(struct invalidation_set *set, const char *path, uint32_t id)
{
    VEC_PUSH(set->paths, ((struct invalidation_key){hashmap_hash(span_of_text(path)), id}));
}

void invalidation_fill(struct invalidation_set *set, const struct observations *observed,
                       const struct file_cache *cache)
{
    for (size_t i = 0; i < observed->ids.count; i++) {
        const struct cached_path *item = file_cache_by_id(cache, observed->ids.items[i]);
        if (item)
            add(set, item->path, observed->ids.items[i]);
    }
    for (size_t i = 0; i < observed->absent.count; i++)
        add(set, observed->absent.items[i], 0);
    if (set->paths.count)
        qsort(set->paths.items, set->paths.count, sizeof *set->paths.items, compare_keys);
}

void invalidation_free(struct invalidation_set *set)
{
    free(set->paths.items);
    *set = (struct invalidation_set){0};
}

bool invalidation_matches(const struct invalidation_set *set, const struct file_cache *cache,
                          const struct cached_path *item)
{
    struct invalidation_key key = {.path_hash = hashmap_hash(span_of_text(item->path))};
    const struct invalidation_key *found =
        set->paths.count
            ? bsearch(&key, set->paths.items, set->paths.count, sizeof key, compare_keys)
            : NULL;
    if (!found)
        return false;
    return found->id ? !file_cache_by_id(cache, found->id) : item->kind != FACT_ABSENT;
}
