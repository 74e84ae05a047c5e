/* Every answer that a command could have had from a manifest's paths, hashed. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "toolchain/cache/manifest.h"
#include "toolchain/cache/path_maps.h"
#include "toolchain/compiler/rustc.h"

struct manifest_checker {
    const struct fs_view *view;
    const char *root;           /* NULL if paths are taken literally */
    const struct strings *maps; /* rustc's, unless paths are taken literally */
    unsigned flags;
    struct buf answers;
    struct hashmap twins;
    uintptr_t files;
};

static void answer_number(struct manifest_checker *check, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buf_append(&check->answers, &(uint8_t){(uint8_t)(number | 0x80)}, 1);
    buf_append(&check->answers, &(uint8_t){(uint8_t)number}, 1);
}

static void answer_text(struct manifest_checker *check, const char *text)
{
    buf_append(&check->answers, text, strlen(text) + 1);
}

static void answer_path(struct manifest_checker *check, const char *path)
{
    if (check->maps->count) {
        answer_number(check, (uint64_t)path_maps_find(check->maps, path, &path) + 1);
        answer_text(check, path);
        return;
    }
    const char *in_scratch = cache_params_past_scratch(check->view->params, "/", path);
    if (in_scratch) {
        answer_number(check, 2); /* neither inside nor outside */
        answer_text(check, in_scratch);
        return;
    }
    bool is_inside = check->root && path_is_within(path, check->root);
    answer_number(check, is_inside);
    answer_text(check, is_inside ? path + strlen(check->root) : path);
}

static void answer_twin(struct manifest_checker *check, struct span likeness)
{
    void *first = hashmap_get(&check->twins, likeness);
    if (!first)
        hashmap_put(&check->twins, likeness, (void *)check->files); /* NOLINT(*-no-int-to-ptr) */
    answer_number(check, (uintptr_t)first);
}

/* To `#pragma once`, two files are one if gcc finds the same content and time, or clang the same
 * inode. So the times themselves do not count, but which of them are equal does. */
static void answer_twins(struct manifest_checker *check, const struct file_info *info)
{
    struct {
        struct hash content;
        int64_t seconds;
    } likeness = {info->digest.hash, info->mtime_ns / 1000000000};
    check->files++;
    if (!info->size || info->digest.flags & INPUT_IS_PROGRAM ||
        check->view->params->family == COMPILER_RUSTC)
        return;
    answer_twin(check, span_of(&likeness, sizeof likeness));
    if (info->inode)
        answer_twin(check, span_of(&info->inode, sizeof info->inode));
    else
        answer_number(check, 0);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Sorted, since the order differs between clones of one disk. */
static void answer_names(struct manifest_checker *check, struct span names)
{
    VEC(const char *) sorted = {0};
    for (size_t at = 0; at + 1 < names.size; at += strlen((const char *)names.data + at + 1) + 2)
        VEC_PUSH(sorted, (const char *)names.data + at + 1);
    if (sorted.count)
        qsort((void *)sorted.items, sorted.count, sizeof *sorted.items, compare_names);
    answer_number(check, sorted.count);
    for (size_t i = 0; i < sorted.count; i++)
        answer_text(check, sorted.items[i]);
    free((void *)sorted.items);
}

static void answer_file(struct manifest_checker *check, const struct file_info *info, unsigned uses)
{
    if (uses & ACCESS_READ) {
        buf_append(&check->answers, &info->digest.hash, sizeof info->digest.hash);
        answer_twins(check, info);
    }
    /* Copies of a project differ in the modes of their sources, which no compiler minds. */
    if (!(uses & ACCESS_READ) || info->digest.flags & INPUT_IS_PROGRAM)
        answer_number(check, info->is_executable);
    bool is_rustc = check->view->params->family == COMPILER_RUSTC;
    if (check->flags & BOUND_TO_TIMES &&
        (!is_rustc ||
         (rustc_is_data_file(info->real) && !(info->digest.flags & INPUT_IS_PROGRAM)))) {
        answer_number(check, info->size);
        answer_number(check, (uint64_t)info->mtime_ns);
    }
}

static bool answer(struct manifest_checker *check, const char *path, unsigned uses)
{
    struct file_info info;
    if (!check->view->look(check->view->context, path, uses, &info))
        return false;
    answer_number(check, (uint64_t)info.error);
    if (info.error)
        return true;
    answer_number(check, info.kind);
    answer_path(check, info.real);
    /* gcc names a system header by its real path if that is shorter. */
    answer_number(check, strlen(info.real) < strlen(path));
    if (info.kind == FACT_SYMLINK)
        answer_path(check, info.target);
    if (info.kind == FACT_DIR && uses & ACCESS_LIST)
        answer_names(check, info.names);
    if (info.kind == FACT_FILE && uses != ACCESS_LSTAT)
        answer_file(check, &info, uses);
    /* A generic command that only looks at a file may be after its size or its time. */
    if (info.kind == FACT_FILE && !(uses & ACCESS_READ) && check->view->task->is_generic &&
        !info.is_executable) {
        answer_number(check, info.size);
        answer_number(check, (uint64_t)info.mtime_ns);
    }
    /* A source that names this directory, as in a #line, was not mapped where it was compiled. */
    return info.kind != FACT_OPAQUE && !(check->root && info.digest.flags & INPUT_NAMES_ROOT);
}

static bool answer_search(struct manifest_checker *check, const char *name)
{
    const struct fs_view *view = check->view;
    const char *list = strings_value(&view->task->env, "PATH");
    answer_number(check, list != NULL);
    for (size_t length = 0; list; list = list[length] ? list + length + 1 : NULL) {
        char path[LIMIT_PATH];
        struct file_info info;
        length = strcspn(list, ":");
        if (!text_format(path, sizeof path, "%.*s/%s", length ? (int)length : 1,
                         length ? list : ".", name) ||
            !view->look(view->context, path, ACCESS_STAT, &info))
            return false;
        if (!info.error && info.kind == FACT_FILE && info.is_executable) {
            answer_path(check, info.real);
            break;
        }
    }
    answer_text(check, "");
    return true;
}

char *manifest_place_of(const struct fs_view *view, const char *path)
{
    struct file_info info;
    const char *name = path_name(path);
    char *dir =
        strchr(path, '/') ? mem_copy_bytes(path, (size_t)(name - path)) : mem_copy_text(".");
    bool exists =
        view->look(view->context, dir, ACCESS_STAT, &info) && !info.error && info.kind == FACT_DIR;
    char *place = exists ? path_join(info.real, name) : NULL;
    free(dir);
    if (place && path_is_clean(place))
        return place;
    free(place);
    return NULL;
}

static bool answer_output(struct manifest_checker *check, const char *path, unsigned uses,
                          struct manifest_match *match)
{
    char *place = manifest_place_of(check->view, path);
    if (!place)
        return false;
    answer_path(check, place);
    strings_adopt(&match->outputs, place);
    VEC_PUSH(match->names_root, (uses & OUTPUT_NAMES_ROOT) != 0);
    return true;
}

/* A variable that is withheld has no answer here, and must not pass for one that is unset. */
static bool answer_variable(struct manifest_checker *check, struct manifest_entry entry)
{
    const struct strings *env = &check->view->task->env;
    if (entry.uses & ACCESS_LIST) {
        answer_number(check, env->count);
        for (size_t i = 0; i < env->count; i++)
            answer_text(check, env->items[i]);
        return !strings_value(env, RUSTC_WITHHELD);
    }
    const char *value = strings_value(env, entry.text);
    answer_number(check, value != NULL);
    if (value && entry.uses & ACCESS_STAT)
        answer_path(check, value);
    else if (value)
        answer_text(check, value);
    return !rustc_withholds(env, entry.text);
}

/* Gives the entry's path. False if rustc would map that otherwise than where it ran. */
static bool expand_mapped(const struct strings *maps, struct manifest_entry entry,
                          char out[LIMIT_PATH])
{
    const char *rest;
    int number = entry.base >= BASE_MAPPED ? (int)(entry.base - BASE_MAPPED) : -1;
    return number < (int)maps->count &&
           text_format(out, LIMIT_PATH, "%s%s", number < 0 ? "" : maps->items[number],
                       entry.text) &&
           path_maps_find(maps, out, &rest) == number;
}

static bool answer_entry(struct manifest_checker *check, struct manifest_entry entry,
                         struct manifest_match *match)
{
    char in_root[LIMIT_PATH];
    const char *path = entry.text, *root = check->view->params->root;
    if (entry.base == BASE_SEARCH)
        return !strchr(path, '/') && answer_search(check, path);
    if (entry.base == BASE_VARIABLE)
        return answer_variable(check, entry);
    if (check->maps->count || entry.base >= BASE_MAPPED) {
        if (!expand_mapped(check->maps, entry, in_root))
            return false;
        path = in_root;
    } else if (entry.base == BASE_ROOT || entry.base == BASE_SCRATCH) {
        const char *base = entry.base == BASE_ROOT ? root : check->view->params->scratch_dir;
        if (!base || !text_format(in_root, sizeof in_root, "%s%s", base, entry.text))
            return false;
        path = in_root;
    } else if (check->root && check->view->cache_key.maps_root && text_starts_with(path, root)) {
        return false; /* the map would apply here, and did not where it ran */
    }
    if (entry.uses & ACCESS_WRITE)
        return answer_output(check, path, entry.uses, match);
    unsigned followed = entry.uses & ~(unsigned)ACCESS_LSTAT;
    return (!(entry.uses & ACCESS_LSTAT) || answer(check, path, ACCESS_LSTAT)) &&
           (!followed || answer(check, path, followed));
}

/* Compilers record PWD, not the real directory, if it leads there. */
static bool answer_dir(struct manifest_checker *check)
{
    const struct fs_view *view = check->view;
    const char *alias = strings_value(&view->task->env, "PWD"), *cwd = view->task->cwd;
    struct file_info info = {.error = 1};
    if (!check->root) {
        answer_text(check, view->params->root);
        answer_text(check, cwd);
    }
    bool may_show = alias && alias[0] == '/' && strcmp(alias, cwd) != 0 &&
                    (!check->root || view->cache_key.maps_root);
    /* No view shows the compiler's own /proc. */
    bool is_in_proc = may_show && path_is_within(alias, "/proc");
    if (may_show && !is_in_proc && !view->look(view->context, alias, ACCESS_STAT, &info))
        return false;
    answer_text(check, is_in_proc || (!info.error && !strcmp(info.real, cwd)) ? alias : "");
    return true;
}

bool manifest_check(const struct manifest *manifest, const struct fs_view *view,
                    struct manifest_match *match)
{
    assert(view->params->root);
    bool is_portable = view->cache_key.is_portable && !(manifest->flags & BOUND_TO_DIR);
    struct manifest_checker check = {
        .view = view, .root = is_portable ? view->params->root : NULL, .flags = manifest->flags};
    struct manifest_entry entry;
    check.maps = &match->maps;
    if (view->params->family == COMPILER_RUSTC)
        path_maps_of(view->task, &match->maps);
    for (size_t i = 0; manifest->flags & BOUND_TO_DIR && i < match->maps.count; i++)
        answer_text(&check, match->maps.items[i]);
    if (manifest->flags & BOUND_TO_DIR)
        strings_free(&match->maps);
    bool is_answered = match->maps.count || answer_dir(&check);
    for (size_t at = 0; is_answered && manifest_next(manifest, &at, &entry);)
        is_answered = answer_entry(&check, entry, match);

    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh cache unlock"));
    hasher_add(&hasher, span_of(&view->cache_key.key, sizeof view->cache_key.key));
    hasher_add(&hasher, span_of(&(uint8_t){(uint8_t)manifest->flags}, 1));
    hasher_add_field(&hasher, buf_span(&manifest->entries));
    hasher_add_field(&hasher, buf_span(&check.answers));
    if (manifest->flags & BOUND_TO_DISPLAY)
        cache_key_hash_display(view->task, &hasher);
    match->inputs_digest = hasher_finish(&hasher);
    match->flags = manifest->flags;
    buf_free(&check.answers);
    hashmap_free(&check.twins, NULL);
    return is_answered;
}
