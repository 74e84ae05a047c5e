#include "toolchain/sandbox/input_tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/path.h"
#include "toolchain/fs/path_iter.h"

static struct input_entry *new_entry(struct input_entry *parent, const char *name)
{
    const char *above = parent && parent->parent ? parent->path : "";
    size_t size = strlen(above) + strlen(name) + 2;
    if (size > LIMIT_PATH)
        return NULL;
    struct input_entry *entry = mem_new(sizeof *entry + size);
    text_format(entry->path, size, "%s/%s", above, name);
    entry->name = path_name(entry->path);
    entry->parent = parent;
    return entry;
}

void input_tree_start(struct input_tree *tree)
{
    *tree = (struct input_tree){.root = new_entry(NULL, "")};
}

struct input_entry *input_tree_child(struct input_tree *tree, struct input_entry *dir,
                                     const char *name)
{
    struct {
        struct input_entry *dir;
        char name[256];
    } key;
    size_t length = strlen(name);
    if (length >= sizeof key.name)
        return NULL;
    key.dir = dir;
    memcpy(key.name, name, length + 1);
    struct span bytes = span_of(&key, sizeof(struct input_entry *) + length);
    struct input_entry *entry = hashmap_get(&tree->entries, bytes);
    if (!entry && tree->entries.count < LIMIT_INPUT_TREE && (entry = new_entry(dir, name)))
        hashmap_put(&tree->entries, bytes, entry);
    return entry;
}

struct input_entry *input_tree_find(struct input_tree *tree, const char *path)
{
    struct input_entry *entry = tree->root;
    struct path_iter iter;
    path_iter_start(&iter, path);
    while (entry && path_iter_next(&iter))
        entry = input_tree_child(tree, entry, iter.name);
    return iter.error ? NULL : entry;
}

static bool is_listed(const struct input_entry *entry)
{
    struct input_entry *dir = entry->parent;
    return fact_names_look_up(buf_span(&dir->names), &dir->name_index, entry->name);
}

/* The entry may exist. Returns whether the path cache denies that. */
static bool expect_name(struct input_entry *entry)
{
    struct input_entry *dir = entry->parent;
    if (!dir || !dir->names_serial || fact_name_is_volatile(entry->name) || is_listed(entry))
        return false;
    dir->is_changing = true;
    return dir->has_filter;
}

/* Empty unless the content is what the fact's hash says. */
static struct span copy_content(const struct fact *fact)
{
    if (!fact->content.size)
        return span_of(NULL, 0);
    struct hash found = hash_bytes(fact->content);
    return hash_equal(&found, &fact->hash)
               ? span_of(mem_copy_bytes((const char *)fact->content.data, fact->content.size),
                         fact->content.size)
               : span_of(NULL, 0);
}

static void learn_listing(struct input_tree *tree, struct input_entry *entry,
                          const struct fact *fact)
{
    entry->listing_id = fact->id;
    if (!fact->id)
        return;
    entry->listed.size = (int64_t)fact->size;
    entry->listed.mtime_ns = fact->mtime_ns;
    entry->listed.links = fact->links;
    entry->listed.blocks = fact->blocks;
    tree->path_cache_is_stale |= entry->has_filter;
    hashmap_free(&entry->name_index, NULL);
    entry->names.size = 0;
    buf_append(&entry->names, fact->names.data, fact->names.size);
    entry->names_serial = ++tree->serials;
}

static void learn(void *context, const struct fact *fact)
{
    struct input_tree *tree = context;
    struct input_entry *entry = input_tree_find(tree, fact->path);
    if (!entry || entry->is_fixed)
        return;
    if (fact->kind == FACT_LISTING) {
        learn_listing(tree, entry, fact);
        return;
    }
    bool was_used = entry->fact.id || entry->inferred_from || entry->seen_in;
    bool confirms_absence = !entry->fact.id && fact->kind == FACT_ABSENT && fact->error == ENOENT;
    if (fact->kind == FACT_UNKNOWN || fact->id != entry->fact.id) {
        bool is_correction = was_used && !confirms_absence;
        tree->corrections += is_correction;
        tree->path_cache_is_stale |= is_correction && entry->is_in_path_cache;
        buf_free(&entry->names);
        hashmap_free(&entry->name_index, NULL);
        entry->listing_id = entry->names_serial = 0;
    }
    if (fact->kind != FACT_ABSENT)
        tree->path_cache_is_stale |= expect_name(entry);
    free((char *)entry->fact.target);
    free((void *)entry->fact.content.data);
    entry->fact = *fact;
    entry->fact.path = entry->path;
    entry->fact.target = fact->target ? mem_copy_text(fact->target) : NULL;
    entry->fact.content = copy_content(fact);
    entry->fact.names = span_of(NULL, 0);
    entry->must_ask = true;
}

int input_tree_learn(struct input_tree *tree, struct span packed_facts, struct err *err)
{
    return fact_batch_read(packed_facts, learn, tree, err);
}

bool input_tree_infers_absence(struct input_entry *entry)
{
    const struct input_entry *dir = entry->parent;
    if (entry->must_ask || !dir->names_serial)
        return false;
    if (entry->inferred_from != dir->names_serial && !fact_name_is_volatile(entry->name) &&
        !is_listed(entry))
        entry->inferred_from = dir->names_serial;
    return entry->inferred_from == dir->names_serial;
}
