/* Every answer that a command could have had from a manifest's paths, hashed. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "toolchain/cache/manifest.h"

struct check {
    const struct subject *subject;
    const char *root; /* NULL if paths are taken literally */
    unsigned bindings;
    struct buf answers;
    struct table twins;
    uintptr_t files;
};

static void answer_number(struct check *check, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buf_append(&check->answers, &(uint8_t){(uint8_t)(number | 0x80)}, 1);
    buf_append(&check->answers, &(uint8_t){(uint8_t)number}, 1);
}

static void answer_text(struct check *check, const char *text)
{
    buf_append(&check->answers, text, strlen(text) + 1);
}

static void answer_path(struct check *check, const char *path)
{
    bool is_inside = check->root && path_is_within(path, check->root);
    answer_number(check, is_inside);
    answer_text(check, is_inside ? path + strlen(check->root) : path);
}

static void answer_twin(struct check *check, struct span likeness)
{
    void *first = table_get(&check->twins, likeness);
    if (!first)
        table_put(&check->twins, likeness, (void *)check->files); /* NOLINT(*-no-int-to-ptr) */
    answer_number(check, (uintptr_t)first);
}

/* To `#pragma once`, two files are one if gcc finds the same content and time, or clang the same
 * inode. So the times themselves do not count, but which of them are equal does. */
static void answer_twins(struct check *check, const struct sight *sight)
{
    struct {
        struct hash content;
        int64_t seconds;
    } likeness = {sight->essence.hash, sight->mtime_ns / 1000000000};
    check->files++;
    if (!sight->size || sight->essence.traits & TRAIT_PROGRAM)
        return;
    answer_twin(check, span_of(&likeness, sizeof likeness));
    if (sight->inode)
        answer_twin(check, span_of(&sight->inode, sizeof sight->inode));
    else
        answer_number(check, 0);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Sorted, since the order differs between clones of one disk. */
static void answer_names(struct check *check, struct span names)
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

static void answer_file(struct check *check, const struct sight *sight, unsigned uses)
{
    if (uses & PROBE_READ) {
        buf_append(&check->answers, &sight->essence.hash, sizeof sight->essence.hash);
        answer_twins(check, sight);
    }
    /* Copies of a project differ in the modes of their sources, which no compiler minds. */
    if (!(uses & PROBE_READ) || sight->essence.traits & TRAIT_PROGRAM)
        answer_number(check, sight->is_executable);
    if (check->bindings & BOUND_TO_TIMES) {
        answer_number(check, sight->size);
        answer_number(check, (uint64_t)sight->mtime_ns);
    }
}

static bool answer(struct check *check, const char *path, unsigned uses)
{
    struct sight sight;
    if (!check->subject->look(check->subject->looker, path, uses, &sight))
        return false;
    answer_number(check, (uint64_t)sight.error);
    if (sight.error)
        return true;
    answer_number(check, sight.kind);
    answer_path(check, sight.real);
    /* gcc names a system header by its real path if that is shorter. */
    answer_number(check, strlen(sight.real) < strlen(path));
    if (sight.kind == FACT_LINK)
        answer_path(check, sight.target);
    if (sight.kind == FACT_DIR && uses & PROBE_LIST)
        answer_names(check, sight.names);
    if (sight.kind == FACT_FILE && uses != PROBE_LINK)
        answer_file(check, &sight, uses);
    /* A general command that only looks at a file may be after its size or its time. */
    if (sight.kind == FACT_FILE && !(uses & PROBE_READ) && check->subject->task->is_general &&
        !sight.is_executable) {
        answer_number(check, sight.size);
        answer_number(check, (uint64_t)sight.mtime_ns);
    }
    /* A source that names this directory, as in a #line, was not mapped where the result was made.
     */
    return sight.kind != FACT_OPAQUE && !(check->root && sight.essence.traits & TRAIT_NAMES_ROOT);
}

static bool answer_search(struct check *check, const char *name)
{
    const struct subject *subject = check->subject;
    const char *list = strings_value(&subject->task->env, "PATH");
    answer_number(check, list != NULL);
    for (size_t length = 0; list; list = list[length] ? list + length + 1 : NULL) {
        char path[LIMIT_PATH];
        struct sight sight;
        length = strcspn(list, ":");
        if (!text_format(path, sizeof path, "%.*s/%s", length ? (int)length : 1,
                         length ? list : ".", name) ||
            !subject->look(subject->looker, path, PROBE_STATUS, &sight))
            return false;
        if (!sight.error && sight.kind == FACT_FILE && sight.is_executable) {
            answer_path(check, sight.real);
            break;
        }
    }
    answer_text(check, "");
    return true;
}

char *manifest_place_of(const struct subject *subject, const char *path)
{
    struct sight sight;
    const char *name = path_name(path);
    char *dir =
        strchr(path, '/') ? mem_copy_bytes(path, (size_t)(name - path)) : mem_copy_text(".");
    bool exists = subject->look(subject->looker, dir, PROBE_STATUS, &sight) && !sight.error &&
                  sight.kind == FACT_DIR;
    char *place = exists ? path_join(sight.real, name) : NULL;
    free(dir);
    if (place && path_is_clean(place))
        return place;
    free(place);
    return NULL;
}

static bool answer_output(struct check *check, const char *path, unsigned uses,
                          struct reading *reading)
{
    char *place = manifest_place_of(check->subject, path);
    if (!place)
        return false;
    answer_path(check, place);
    strings_adopt(&reading->outputs, place);
    VEC_PUSH(reading->names_root, (uses & LINE_NAMES_ROOT) != 0);
    return true;
}

static bool answer_line(struct check *check, struct line line, struct reading *reading)
{
    char anchored[LIMIT_PATH];
    const char *path = line.text, *root = check->subject->terms->root;
    if (line.anchor == ANCHOR_SEARCH)
        return !strchr(path, '/') && answer_search(check, path);
    if (line.anchor == ANCHOR_ROOT) {
        if (!text_format(anchored, sizeof anchored, "%s%s", root, line.text))
            return false;
        path = anchored;
    } else if (check->root && check->subject->recipe.maps_root && text_starts_with(path, root)) {
        return false; /* the map would apply here, and did not where it ran */
    }
    if (line.uses & PROBE_WRITE)
        return answer_output(check, path, line.uses, reading);
    unsigned followed = line.uses & ~(unsigned)PROBE_LINK;
    return (!(line.uses & PROBE_LINK) || answer(check, path, PROBE_LINK)) &&
           (!followed || answer(check, path, followed));
}

/* Compilers record PWD, not the real directory, if it leads there. */
static bool answer_dir(struct check *check)
{
    const struct subject *subject = check->subject;
    const char *alias = strings_value(&subject->task->env, "PWD"), *cwd = subject->task->cwd;
    struct sight sight = {.error = 1};
    if (!check->root) {
        answer_text(check, subject->terms->root);
        answer_text(check, cwd);
    }
    if (alias && alias[0] == '/' && strcmp(alias, cwd) != 0 &&
        (!check->root || subject->recipe.maps_root) &&
        !subject->look(subject->looker, alias, PROBE_STATUS, &sight))
        return false;
    answer_text(check, !sight.error && !strcmp(sight.real, cwd) ? alias : "");
    return true;
}

bool manifest_check(const struct manifest *manifest, const struct subject *subject,
                    struct reading *reading)
{
    assert(subject->terms->root);
    bool is_portable = subject->recipe.is_portable && !(manifest->bindings & BOUND_TO_DIR);
    struct check check = {.subject = subject,
                          .root = is_portable ? subject->terms->root : NULL,
                          .bindings = manifest->bindings};
    struct line line;
    bool is_answered = answer_dir(&check);
    for (size_t at = 0; is_answered && manifest_next(manifest, &at, &line);)
        is_answered = answer_line(&check, line, reading);

    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh cache unlock"));
    hasher_add(&hasher, span_of(&subject->recipe.key, sizeof subject->recipe.key));
    hasher_add(&hasher, span_of(&(uint8_t){(uint8_t)manifest->bindings}, 1));
    hasher_add_field(&hasher, buf_span(&manifest->lines));
    hasher_add_field(&hasher, buf_span(&check.answers));
    if (manifest->bindings & BOUND_TO_DISPLAY)
        recipe_hash_display(subject->task, &hasher);
    reading->unlock = hasher_finish(&hasher);
    reading->bindings = manifest->bindings;
    buf_free(&check.answers);
    table_free(&check.twins, NULL);
    return is_answered;
}
