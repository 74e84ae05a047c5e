/* Fetching and storing entries, and the notes on blocked signers and hit counts. */
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/schema.h"
#include "toolchain/cache/local_storage_state.h"

#define STORAGE_DIR "cache-v1"
#define COUNTS_NOTE "counts"
#define BLOCKED_NOTE "shunned"

SCHEMA(storage_counts, FIELD("here", hits_here), FIELD("peers", hits_on_peers),
       FIELD("misses", misses));

static void read_blocked(struct local_storage *storage)
{
    struct buf backing = {0};
    struct span body;
    struct node_id id;
    if (storage_note_read(storage, BLOCKED_NOTE, &backing, &body)) {
        for (size_t i = 0; i < MIN_OF(body.size / sizeof id, LIMIT_BLOCKED); i++) {
            memcpy(&id, body.data + i * sizeof id, sizeof id);
            VEC_PUSH(storage->blocked, id);
        }
    }
    buf_free(&backing);
}

struct local_storage *storage_open(const char *local_dir, uint64_t most_bytes)
{
    struct local_storage *storage = mem_new(sizeof *storage);
    storage->dir = path_join(local_dir, STORAGE_DIR);
    storage->cap = most_bytes;
    storage->goal = UINT64_MAX;
    storage->is_sweep_due = true;
    read_blocked(storage);
    return storage;
}

void storage_close(struct local_storage *storage)
{
    storage_end_sweep(storage);
    free(storage->blocked.items);
    free(storage->dir);
    free(storage);
}

const char *storage_dir(const struct local_storage *storage)
{
    return storage->dir;
}

uint64_t storage_cap(const struct local_storage *storage)
{
    return storage->cap;
}

/* Reading */

/* `record` borrows from the empty `backing`, which is left empty on failure. */
static bool load(struct local_storage *storage, const struct hash *key, const struct hash *id,
                 char kind, bool is_use, struct buf *backing, struct cache_record *record)
{
    char name[STORAGE_NAME_SIZE];
    storage_name_result(key, id, kind, name);
    bool is_read = storage_file_read(storage, name, CACHE_RECORD_MOST, backing);
    if (!is_read || !cache_record_parse(record, buf_span(backing)) ||
        !hash_equal(&record->entry.key, key) || !hash_equal(&record->entry.id, id) ||
        storage_blocks(storage, &record->header.signer)) {
        if (is_read)
            storage_file_remove(storage, name);
        buf_free(backing);
        return false;
    }
    if (is_use) {
        storage_file_touch(storage, name);
        storage_note_use(storage, record, kind == STORAGE_SHARED);
    }
    return true;
}

void storage_set_filter(struct local_storage *storage, storage_filter *admits, void *context)
{
    storage->filter = admits;
    storage->filter_context = context;
}

bool storage_admits(const struct local_storage *storage, const struct cache_entry *entry)
{
    return !storage->filter || storage->filter(storage->filter_context, entry);
}

static bool load_admitted(struct local_storage *storage, const struct hash *key,
                          const struct hash *id, char kind, struct buf *backing,
                          struct cache_record *record)
{
    if (!load(storage, key, id, kind, true, backing, record))
        return false;
    const struct public_key *host_key = &record->entry.certificate.host_key;
    if ((kind == STORAGE_KEPT && sodium_is_zero(host_key->bytes, sizeof host_key->bytes)) ||
        storage_admits(storage, &record->entry))
        return true;
    buf_free(backing);
    return false;
}

bool storage_fetch(struct local_storage *storage, const struct hash *key, const struct hash *id,
                   struct buf *sealed, struct public_key *signer)
{
    struct buf backing = {0};
    struct cache_record record;
    if (!load_admitted(storage, key, id, STORAGE_KEPT, &backing, &record) &&
        !load_admitted(storage, key, id, STORAGE_SHARED, &backing, &record))
        return false;
    *signer = record.entry.signer;
    bool is_copied = !buf_try_append(sealed, record.entry.sealed, NULL);
    buf_free(&backing);
    return is_copied;
}

bool storage_read_shared(struct local_storage *storage, const struct hash *key,
                         const struct hash *id, bool is_use, struct buf *record)
{
    struct cache_record parsed;
    return load(storage, key, id, STORAGE_SHARED, is_use, record, &parsed);
}

/* Writing */

static bool holds_same(const struct local_storage *storage, const char *name,
                       const struct cache_record *record)
{
    struct cache_record_header header;
    return storage_file_read_header(storage, name, &header) &&
           !memcmp(&header.signed_part, &record->header.signed_part, sizeof header.signed_part);
}

/* The result is written first, so that no manifest leads to one that is still on its way. */
static bool store(struct local_storage *storage, const char *name,
                  const struct cache_record *record, bool is_shared)
{
    return storage_admit(storage, record->bytes.size) &&
           storage_file_write(storage, name, record->bytes) &&
           storage_promote(storage, record, is_shared);
}

void storage_keep(struct local_storage *storage, const struct cache_entry *entry)
{
    char kept[STORAGE_NAME_SIZE], shared[STORAGE_NAME_SIZE];
    struct buf backing = {0};
    struct cache_record record;
    if (!cache_record_make(&record, entry, NULL, &backing))
        return;
    storage_name_result(&entry->key, &entry->id, STORAGE_KEPT, kept);
    storage_name_result(&entry->key, &entry->id, STORAGE_SHARED, shared);
    struct buf twin = {0};
    if (holds_same(storage, shared, &record) &&
        storage_read_shared(storage, &entry->key, &entry->id, true, &twin))
        storage_file_remove(storage, kept);
    else
        store(storage, kept, &record, false);
    buf_free(&twin);
    buf_free(&backing);
}

bool storage_share(struct local_storage *storage, const struct cache_record *record, bool replaces)
{
    char kept[STORAGE_NAME_SIZE], shared[STORAGE_NAME_SIZE];
    const struct cache_entry *entry = &record->entry;
    struct buf earlier = {0};
    if (storage_blocks(storage, &record->header.signer))
        return false;
    if (!replaces && storage_read_shared(storage, &entry->key, &entry->id, true, &earlier)) {
        buf_free(&earlier);
        return true;
    }
    storage_name_result(&entry->key, &entry->id, STORAGE_KEPT, kept);
    storage_name_result(&entry->key, &entry->id, STORAGE_SHARED, shared);
    if (!store(storage, shared, record, true))
        return false;
    if (replaces || holds_same(storage, kept, record))
        storage_file_remove(storage, kept);
    return true;
}

/* Notes */

bool storage_blocks_node(const struct local_storage *storage, const struct node_id *id)
{
    for (size_t i = 0; i < storage->blocked.count; i++)
        if (node_id_equal(&storage->blocked.items[i], id))
            return true;
    return false;
}

bool storage_blocks(const struct local_storage *storage, const struct public_key *signer)
{
    if (!storage->blocked.count)
        return false;
    struct node_id id = node_id_of(signer);
    return storage_blocks_node(storage, &id);
}

void storage_block(struct local_storage *storage, const struct node_id *signer)
{
    if (storage_blocks_node(storage, signer))
        return;
    if (storage->blocked.count == LIMIT_BLOCKED)
        memmove(storage->blocked.items, storage->blocked.items + 1,
                --storage->blocked.count * sizeof *signer);
    VEC_PUSH(storage->blocked, *signer);
    storage_note_write(storage, BLOCKED_NOTE,
                       span_of(storage->blocked.items, storage->blocked.count * sizeof *signer));
    storage->is_sweep_due = storage->is_purge_due = true;
}

struct storage_counts storage_read_counts(const struct local_storage *storage)
{
    struct storage_counts counts = {0};
    struct buf backing = {0};
    struct span body;
    struct wire_doc doc;
    if (storage_note_read(storage, COUNTS_NOTE, &backing, &body) && !wire_parse(&doc, body, NULL)) {
        counts = WIRE_READ(storage_counts, &doc.root);
        wire_doc_free(&doc);
    }
    buf_free(&backing);
    return counts;
}

void storage_write_counts(struct local_storage *storage, const struct storage_counts *counts)
{
    struct buf body = {0};
    struct wire_out out = wire_begin(&body);
    WIRE_WRITE(&out, storage_counts, counts);
    storage_note_write(storage, COUNTS_NOTE, buf_span(&body));
    buf_free(&body);
}
