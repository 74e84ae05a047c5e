/* A key's manifests, in one note, the last used first. */
#include "base/schema.h"
#include "toolchain/cache/local_storage_state.h"

struct listed_manifest {
    struct span manifest;
    struct hash hash;
    bool is_shared;
};

SCHEMA(listed_manifest, FIELD("bytes", manifest), FIELD("hash", hash), FIELD("shared", is_shared));
RECORD(manifest_note, (const wire_value *, manifests));

/* The items borrow from `backing`, which the user frees. */
struct manifest_list {
    char name[HASH_TEXT_SIZE];
    struct buf backing;
    struct listed_manifest items[LIMIT_MANIFESTS];
    size_t count;
};

static void note_front(struct local_storage *storage, const struct hash *key,
                       const struct hash *manifest)
{
    storage->front_key = *key;
    storage->front_manifest = *manifest;
}

static void read_list(struct local_storage *storage, const struct hash *key,
                      struct manifest_list *list)
{
    struct span body;
    struct wire_doc doc;
    *list = (struct manifest_list){0};
    hash_to_text(key, list->name);
    if (!storage_note_read(storage, list->name, &list->backing, &body) ||
        wire_parse(&doc, body, NULL))
        return;
    const wire_value *items = WIRE_READ(manifest_note, &doc.root).manifests;
    for (size_t i = 0; i < MIN_OF(wire_count(items), LIMIT_MANIFESTS); i++)
        if (WIRE_READ_INTO(listed_manifest, wire_at(items, i), &list->items[list->count]))
            list->count++;
    wire_doc_free(&doc);
    if (list->count)
        note_front(storage, key, &list->items[0].hash);
}

static void put_listed(struct wire_out *items, const struct listed_manifest *listed)
{
    struct wire_out item = wire_put_map(items, NULL);
    WIRE_WRITE(&item, listed_manifest, listed);
}

static bool write_list(struct local_storage *storage, const struct manifest_list *old,
                       const struct listed_manifest *first)
{
    struct buf body = {0};
    struct wire_out out = wire_begin(&body);
    struct wire_out items = wire_put_array(&out, WIRE_KEY(manifest_note, manifests));
    size_t total = first->manifest.size;
    put_listed(&items, first);
    for (size_t i = 0; i < old->count && items.count < LIMIT_MANIFESTS; i++) {
        const struct listed_manifest *listed = &old->items[i];
        if (!hash_equal(&listed->hash, &first->hash) &&
            (total += listed->manifest.size) <= LIMIT_MANIFEST_BYTES)
            put_listed(&items, listed);
    }
    bool is_written = storage_note_write(storage, old->name, buf_span(&body));
    buf_free(&body);
    return is_written;
}

bool storage_promote(struct local_storage *storage, const struct cache_record *record,
                     bool is_shared)
{
    struct listed_manifest first = {record->entry.manifest, record->header.signed_part.manifest,
                                    is_shared};
    struct manifest_list list;
    read_list(storage, &record->entry.key, &list);
    for (size_t i = 0; i < list.count; i++)
        first.is_shared |= list.items[i].is_shared && hash_equal(&list.items[i].hash, &first.hash);
    bool is_in_place = list.count && hash_equal(&list.items[0].hash, &first.hash) &&
                       list.items[0].is_shared == first.is_shared;
    bool is_done =
        is_in_place ? storage_file_touch(storage, list.name) : write_list(storage, &list, &first);
    if (is_done)
        note_front(storage, &record->entry.key, &first.hash);
    buf_free(&list.backing);
    return is_done;
}

void storage_note_use(struct local_storage *storage, const struct cache_record *record,
                      bool is_shared)
{
    char name[HASH_TEXT_SIZE];
    hash_to_text(&record->entry.key, name);
    if (!hash_equal(&storage->front_key, &record->entry.key) ||
        !hash_equal(&storage->front_manifest, &record->header.signed_part.manifest) ||
        !storage_file_touch(storage, name))
        storage_promote(storage, record, is_shared);
}

static bool visit_list(struct local_storage *storage, const struct hash *key, bool only_shared,
                       bool (*visit)(void *context, struct span manifest), void *context)
{
    struct manifest_list list;
    bool is_done = false;
    read_list(storage, key, &list);
    for (size_t i = 0; i < list.count && !is_done; i++)
        if (list.items[i].is_shared || !only_shared)
            is_done = visit(context, list.items[i].manifest);
    buf_free(&list.backing);
    return is_done;
}

bool storage_each_manifest(struct local_storage *storage, const struct hash *key,
                           bool (*visit)(void *context, struct span manifest), void *context)
{
    return visit_list(storage, key, false, visit, context);
}

bool storage_each_shared_manifest(struct local_storage *storage, const struct hash *key,
                                  bool (*visit)(void *context, struct span manifest), void *context)
{
    return visit_list(storage, key, true, visit, context);
}
