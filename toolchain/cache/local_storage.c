#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/wire.h"
#include "toolchain/cache/local_storage_state.h"

#define VAULT_DIR "cache-v1"
#define COUNTS_NOTE "counts"
#define SHUNNED_NOTE "shunned"

static void read_shunned(struct vault *vault)
{
    struct buf storage = {0};
    struct span body;
    struct node_id id;
    if (vault_note_read(vault, SHUNNED_NOTE, &storage, &body)) {
        for (size_t i = 0; i < MIN_OF(body.size / sizeof id, LIMIT_SHUNNED); i++) {
            memcpy(&id, body.data + i * sizeof id, sizeof id);
            VEC_PUSH(vault->shunned, id);
        }
    }
    buf_free(&storage);
}

struct vault *vault_open(const char *local_dir, uint64_t most_bytes)
{
    struct vault *vault = mem_new(sizeof *vault);
    vault->dir = path_join(local_dir, VAULT_DIR);
    vault->cap = most_bytes;
    vault->goal = UINT64_MAX;
    vault->is_sweep_due = true;
    read_shunned(vault);
    return vault;
}

void vault_close(struct vault *vault)
{
    vault_end_sweep(vault);
    free(vault->shunned.items);
    free(vault->dir);
    free(vault);
}

const char *vault_dir(const struct vault *vault)
{
    return vault->dir;
}

uint64_t vault_cap(const struct vault *vault)
{
    return vault->cap;
}

/* Reading */

/* `record` borrows from the empty `storage`, which is left empty on failure. */
static bool load(struct vault *vault, const struct hash *key, const struct hash *id, char kind,
                 bool is_use, struct buf *storage, struct vault_record *record)
{
    char name[VAULT_NAME_SIZE];
    vault_name_result(key, id, kind, name);
    bool is_read = vault_file_read(vault, name, VAULT_RECORD_MOST, storage);
    if (!is_read || !vault_record_parse(record, buf_span(storage)) ||
        !hash_equal(&record->entry.key, key) || !hash_equal(&record->entry.id, id) ||
        vault_shuns(vault, &record->header.signer)) {
        if (is_read)
            vault_file_remove(vault, name);
        buf_free(storage);
        return false;
    }
    if (is_use) {
        vault_file_touch(vault, name);
        vault_note_use(vault, record, kind == VAULT_SHARED);
    }
    return true;
}

void vault_set_filter(struct vault *vault, vault_filter *admits, void *context)
{
    vault->filter = admits;
    vault->filter_context = context;
}

bool vault_admits(const struct vault *vault, const struct cached *entry)
{
    return !vault->filter || vault->filter(vault->filter_context, entry);
}

static bool load_admitted(struct vault *vault, const struct hash *key, const struct hash *id,
                          char kind, struct buf *storage, struct vault_record *record)
{
    if (!load(vault, key, id, kind, true, storage, record))
        return false;
    const struct public_key *host_key = &record->entry.certificate.host_key;
    if ((kind == VAULT_KEPT && sodium_is_zero(host_key->bytes, sizeof host_key->bytes)) ||
        vault_admits(vault, &record->entry))
        return true;
    buf_free(storage);
    return false;
}

bool vault_fetch(struct vault *vault, const struct hash *key, const struct hash *id,
                 struct buf *sealed)
{
    struct public_key signer;
    return vault_fetch_signed(vault, key, id, sealed, &signer);
}

bool vault_fetch_signed(struct vault *vault, const struct hash *key, const struct hash *id,
                        struct buf *sealed, struct public_key *signer)
{
    struct buf storage = {0};
    struct vault_record record;
    if (!load_admitted(vault, key, id, VAULT_KEPT, &storage, &record) &&
        !load_admitted(vault, key, id, VAULT_SHARED, &storage, &record))
        return false;
    *signer = record.entry.signer;
    bool is_copied = !buf_try_append(sealed, record.entry.sealed, NULL);
    buf_free(&storage);
    return is_copied;
}

bool vault_read_shared(struct vault *vault, const struct hash *key, const struct hash *id,
                       bool is_use, struct buf *record)
{
    struct vault_record parsed;
    return load(vault, key, id, VAULT_SHARED, is_use, record, &parsed);
}

/* Writing */

static bool holds_same(const struct vault *vault, const char *name,
                       const struct vault_record *record)
{
    struct vault_header header;
    return vault_file_read_header(vault, name, &header) &&
           !memcmp(&header.signed_part, &record->header.signed_part, sizeof header.signed_part);
}

/* The result is written first, so that no manifest leads to one that is still on its way. */
static bool store(struct vault *vault, const char *name, const struct vault_record *record,
                  bool is_shared)
{
    return vault_admit(vault, record->bytes.size) && vault_file_write(vault, name, record->bytes) &&
           vault_promote(vault, record, is_shared);
}

void vault_keep(struct vault *vault, const struct cached *entry)
{
    char kept[VAULT_NAME_SIZE], shared[VAULT_NAME_SIZE];
    struct buf storage = {0};
    struct vault_record record;
    if (!vault_record_make(&record, entry, NULL, &storage))
        return;
    vault_name_result(&entry->key, &entry->id, VAULT_KEPT, kept);
    vault_name_result(&entry->key, &entry->id, VAULT_SHARED, shared);
    struct buf twin = {0};
    if (holds_same(vault, shared, &record) &&
        vault_read_shared(vault, &entry->key, &entry->id, true, &twin))
        vault_file_remove(vault, kept);
    else
        store(vault, kept, &record, false);
    buf_free(&twin);
    buf_free(&storage);
}

bool vault_share(struct vault *vault, const struct vault_record *record, bool replaces)
{
    char kept[VAULT_NAME_SIZE], shared[VAULT_NAME_SIZE];
    const struct cached *entry = &record->entry;
    struct buf earlier = {0};
    if (vault_shuns(vault, &record->header.signer))
        return false;
    if (!replaces && vault_read_shared(vault, &entry->key, &entry->id, true, &earlier)) {
        buf_free(&earlier);
        return true;
    }
    vault_name_result(&entry->key, &entry->id, VAULT_KEPT, kept);
    vault_name_result(&entry->key, &entry->id, VAULT_SHARED, shared);
    if (!store(vault, shared, record, true))
        return false;
    if (replaces || holds_same(vault, kept, record))
        vault_file_remove(vault, kept);
    return true;
}

/* Notes */

bool vault_shuns_node(const struct vault *vault, const struct node_id *id)
{
    for (size_t i = 0; i < vault->shunned.count; i++)
        if (node_id_equal(&vault->shunned.items[i], id))
            return true;
    return false;
}

bool vault_shuns(const struct vault *vault, const struct public_key *signer)
{
    if (!vault->shunned.count)
        return false;
    struct node_id id = node_id_of(signer);
    return vault_shuns_node(vault, &id);
}

void vault_shun(struct vault *vault, const struct node_id *signer)
{
    if (vault_shuns_node(vault, signer))
        return;
    if (vault->shunned.count == LIMIT_SHUNNED)
        memmove(vault->shunned.items, vault->shunned.items + 1,
                --vault->shunned.count * sizeof *signer);
    VEC_PUSH(vault->shunned, *signer);
    vault_note_write(vault, SHUNNED_NOTE,
                     span_of(vault->shunned.items, vault->shunned.count * sizeof *signer));
    vault->is_sweep_due = vault->is_purge_due = true;
}

struct vault_counts vault_read_counts(const struct vault *vault)
{
    struct vault_counts counts = {0};
    struct buf storage = {0};
    struct span body;
    struct wire_doc doc;
    if (vault_note_read(vault, COUNTS_NOTE, &storage, &body) && !wire_parse(&doc, body, NULL)) {
        counts = (struct vault_counts){wire_uint(&doc.root, "here"), wire_uint(&doc.root, "peers"),
                                       wire_uint(&doc.root, "misses")};
        wire_doc_free(&doc);
    }
    buf_free(&storage);
    return counts;
}

void vault_write_counts(struct vault *vault, const struct vault_counts *counts)
{
    struct buf body = {0};
    struct wire_out out = wire_begin(&body);
    wire_put_uint(&out, "here", counts->hits_here);
    wire_put_uint(&out, "peers", counts->hits_on_peers);
    wire_put_uint(&out, "misses", counts->misses);
    vault_note_write(vault, COUNTS_NOTE, buf_span(&body));
    buf_free(&body);
}
