#include "node/buildlog/input_diff.h"

#include <string.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/fs/path_iter.h"

#define MOST_NAMED 3

/* A line of the list is this, a path and a NUL. */
struct input_state {
    uint8_t kind;
    uint8_t digest[4]; /* of a file's content or a symlink's target; zero if it is not known */
};

static struct input_state state_of(const struct cached_path *item)
{
    struct input_state state = {.kind = item ? (uint8_t)item->kind : FACT_ABSENT};
    if (state.kind == FACT_FILE && item->is_hashed)
        memcpy(state.digest, item->hash.bytes, sizeof state.digest);
    if (state.kind == FACT_SYMLINK) {
        struct hash target = hash_bytes(span_of_text(item->target));
        memcpy(state.digest, target.bytes, sizeof state.digest);
    }
    return state;
}

static void add(struct buf *out, struct input_state state, const char *path)
{
    buf_append(out, &state, sizeof state);
    buf_append(out, path, strlen(path) + 1);
}

void input_diff_list(const struct observations *observed, const struct file_cache *file_cache,
                     struct buf *out)
{
    for (size_t i = 0; i < observed->ids.count; i++) {
        const struct cached_path *item = file_cache_by_id(file_cache, observed->ids.items[i]);
        if (item && item->kind != FACT_DIR && item->kind != FACT_OPAQUE)
            add(out, state_of(item), item->path);
    }
    for (size_t i = 0; i < observed->absent.count; i++)
        add(out, state_of(NULL), observed->absent.items[i]);
}

static struct cached_path *step(void *file_cache, struct cached_path *dir,
                                const struct path_iter *iter)
{
    struct cached_path *item = file_cache_child(file_cache, dir, iter->name);
    if (item && (item->kind != FACT_DIR || iter->is_last))
        file_cache_refresh(file_cache, item);
    return item;
}

/* A lender looks at these before it writes them. */
static bool is_output(const struct plan *plan, const char *path)
{
    const char *name = path_name(path), *dot = strrchr(name, '.');
    for (size_t i = 0; i < plan->outputs.count; i++)
        if (!strcmp(name, path_name(plan->outputs.items[i])))
            return true;
    return dot && word_is_in(dot + 1, "o d su ci dwo gcno tmp");
}

static enum miss_reason compare(struct input_state before, const char *path,
                                struct file_cache *file_cache)
{
    struct file_cache_walk walk = {.step = step, .context = file_cache};
    struct cached_path *item = file_cache_walk(file_cache, file_cache->root, path, &walk);
    if (walk.error)
        item = NULL;
    bool has_digest =
        memcmp(before.digest, (uint8_t[sizeof before.digest]){0}, sizeof before.digest);
    if (item && item->kind == FACT_FILE && has_digest)
        file_cache_hash(file_cache, item);
    struct input_state now = state_of(item);
    if (now.kind == before.kind)
        return has_digest && memcmp(&now, &before, sizeof now) != 0 ? MISS_CHANGED : MISS_NONE;
    if (before.kind == FACT_ABSENT)
        return MISS_APPEARED;
    return now.kind == FACT_ABSENT ? MISS_VANISHED : MISS_CHANGED;
}

/* The path is moved from one project's directory to the other's. */
static bool next_line(struct span *list, const char *from, const char *to,
                      struct input_state *state, char path[LIMIT_PATH])
{
    if (list->size <= sizeof *state)
        return false;
    const char *text = (const char *)list->data + sizeof *state;
    size_t size = sizeof *state + strnlen(text, list->size - sizeof *state) + 1;
    if (size > list->size)
        return false;
    memcpy(state, list->data, sizeof *state);
    *list = span_of(list->data + size, list->size - size);
    if (strcmp(from, to) != 0 && path_is_within(text, from))
        return text_format(path, LIMIT_PATH, "%s%s", to, text + strlen(from));
    return text_copy(path, LIMIT_PATH, text);
}

static void name(struct buf *names, size_t count, const char *path, const char *root)
{
    bool is_inside = root[1] && path_is_within(path, root) && path[strlen(root)];
    if (count < MOST_NAMED)
        buf_printf(names, "%s%s", count ? ", " : "", is_inside ? path + strlen(root) + 1 : path);
}

enum miss_reason input_diff_compare(struct span list, const char *old_root, const struct plan *plan,
                                    struct file_cache *file_cache, struct buf *names)
{
    enum miss_reason found = MISS_NONE;
    size_t count = 0;
    struct input_state state;
    char path[LIMIT_PATH];
    while (next_line(&list, old_root, plan->root, &state, path)) {
        if (!path_is_clean(path) || is_output(plan, path))
            continue;
        enum miss_reason miss = compare(state, path, file_cache);
        /* One kind of difference is told: a change before an arrival, and that before a loss. */
        if (miss && (!found || miss < found)) {
            found = miss;
            names->size = count = 0;
        }
        if (miss && miss == found)
            name(names, count++, path, plan->root);
    }
    if (count > MOST_NAMED)
        buf_printf(names, " and %zu more", count - MOST_NAMED);
    return found;
}
