#include "toolchain/inputs/invalidation.h"

#include <stdlib.h>

static int compare_watched(const void *left, const void *right)
{
    const struct watched *a = left, *b = right;
    return (a->path_hash > b->path_hash) - (a->path_hash < b->path_hash);
}

static void add(struct watchlist *list, const char *path, uint32_t id)
{
    VEC_PUSH(list->paths, ((struct watched){table_hash(span_of_text(path)), id}));
}

void watchlist_fill(struct watchlist *list, const struct seen *seen, const struct catalog *catalog)
{
    for (size_t i = 0; i < seen->ids.count; i++) {
        const struct item *item = catalog_by_id(catalog, seen->ids.items[i]);
        if (item)
            add(list, item->path, seen->ids.items[i]);
    }
    for (size_t i = 0; i < seen->absent.count; i++)
        add(list, seen->absent.items[i], 0);
    if (list->paths.count)
        qsort(list->paths.items, list->paths.count, sizeof *list->paths.items, compare_watched);
}

void watchlist_free(struct watchlist *list)
{
    free(list->paths.items);
    *list = (struct watchlist){0};
}

bool watchlist_is_broken_by(const struct watchlist *list, const struct catalog *catalog,
                            const struct item *item)
{
    struct watched key = {.path_hash = table_hash(span_of_text(item->path))};
    const struct watched *found =
        list->paths.count
            ? bsearch(&key, list->paths.items, list->paths.count, sizeof key, compare_watched)
            : NULL;
    if (!found)
        return false;
    return found->id ? !catalog_by_id(catalog, found->id) : item->kind != FACT_ABSENT;
}
