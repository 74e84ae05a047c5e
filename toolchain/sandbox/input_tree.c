#include "toolchain/sandbox/input_tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/path.h"
#include "toolchain/fs/path_iter.h"

static struct entry *new_entry(struct entry *parent, const char *name)
{
    const char *above = parent && parent->parent ? parent->path : "";
    size_t size = strlen(above) + strlen(name) + 2;
    if (size > LIMIT_PATH)
        return NULL;
    struct entry *entry = mem_new(sizeof *entry + size);
    text_format(entry->path, size, "%s/%s", above, name);
    entry->name = path_name(entry->path);
    entry->parent = parent;
    return entry;
}

static void free_entry(void *value)
{
    struct entry *entry = value;
    free((char *)entry->fact.target);
    free(entry->interpreter);
    buf_free(&entry->names);
    buf_free(&entry->pinned[0]);
    buf_free(&entry->pinned[1]);
    free(entry);
}

void view_start(struct view *view)
{
    *view = (struct view){.root = new_entry(NULL, "")};
}

void view_free(struct view *view)
{
    table_free(&view->entries, free_entry);
    free_entry(view->root);
}

struct entry *view_child(struct view *view, struct entry *dir, const char *name)
{
    struct {
        struct entry *dir;
        char name[256];
    } key;
    size_t length = strlen(name);
    if (length >= sizeof key.name)
        return NULL;
    key.dir = dir;
    memcpy(key.name, name, length + 1);
    struct span bytes = span_of(&key, sizeof(struct entry *) + length);
    struct entry *entry = table_get(&view->entries, bytes);
    if (!entry && view->entries.count < LIMIT_VIEW && (entry = new_entry(dir, name)))
        table_put(&view->entries, bytes, entry);
    return entry;
}

struct entry *view_find(struct view *view, const char *path)
{
    struct entry *entry = view->root;
    struct walk walk;
    walk_start(&walk, path);
    while (entry && walk_next(&walk))
        entry = view_child(view, entry, walk.name);
    return walk.error ? NULL : entry;
}

static void note_correction(struct view *view, const struct entry *entry)
{
    view->corrections++;
    view->is_memo_void |= entry->is_in_memo;
}

static void learn_listing(struct view *view, struct entry *entry, const struct fact *fact)
{
    entry->listing_id = fact->id;
    if (!fact->id)
        return;
    entry->listed.size = (int64_t)fact->size;
    entry->listed.mtime_ns = fact->mtime_ns;
    entry->listed.links = fact->links;
    entry->listed.blocks = fact->blocks;
    entry->names.size = 0;
    buf_append(&entry->names, fact->names.data, fact->names.size);
    entry->names_serial = ++view->serials;
}

static void learn(void *context, const struct fact *fact)
{
    struct view *view = context;
    struct entry *entry = view_find(view, fact->path);
    if (!entry || entry->is_fixed)
        return;
    if (fact->kind == FACT_LISTING) {
        learn_listing(view, entry, fact);
        return;
    }
    bool was_used = entry->fact.id || entry->inferred_from || entry->seen_in;
    bool confirms_absence = !entry->fact.id && fact->kind == FACT_ABSENT && fact->error == ENOENT;
    if (was_used && !confirms_absence && (fact->kind == FACT_UNKNOWN || fact->id != entry->fact.id))
        note_correction(view, entry);
    if (fact->kind == FACT_UNKNOWN || fact->id != entry->fact.id) {
        buf_free(&entry->names);
        entry->listing_id = entry->names_serial = 0;
    }
    free((char *)entry->fact.target);
    entry->fact = *fact;
    entry->fact.path = entry->path;
    entry->fact.target = fact->target ? mem_copy_text(fact->target) : NULL;
    entry->fact.names = span_of(NULL, 0);
    entry->must_ask = true;
}

int view_learn(struct view *view, struct span sealed_facts, struct err *err)
{
    return fact_batch_read(sealed_facts, learn, view, err);
}

bool view_infers_absence(struct entry *entry)
{
    const struct entry *dir = entry->parent;
    if (entry->must_ask || !dir->names_serial)
        return false;
    if (entry->inferred_from != dir->names_serial && !fact_name_is_volatile(entry->name) &&
        !fact_names_contain(buf_span(&dir->names), entry->name))
        entry->inferred_from = dir->names_serial;
    return entry->inferred_from == dir->names_serial;
}
