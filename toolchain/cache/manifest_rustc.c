#include "toolchain/cache/manifest_rustc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "base/file.h"
#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/cache/path_maps.h"
#include "toolchain/compiler/rustc.h"

#define LARGEST_SOURCE (64 * MIB)

static bool is_gone(const struct fs_view *view, const char *path)
{
    struct file_info info;
    return view->look(view->context, path, ACCESS_LSTAT, &info) && info.error == ENOENT;
}

void manifest_rustc_start(struct rustc_manifest *rustc, const struct fs_view *view,
                          const struct access_log *accesses)
{
    path_maps_of(view->task, &rustc->maps);
    rustc_dependency_dirs(view->task->argv.items, &rustc->dependency_dirs);
    for (size_t i = 0; i < accesses->paths.count; i++) {
        const struct path_access *used = accesses->paths.items[i];
        if (used->uses & ACCESS_TEMP && is_gone(view, used->path))
            strings_adopt(&rustc->temp_dirs, path_join(view->task->cwd, used->path));
    }
}

void manifest_rustc_free(struct rustc_manifest *rustc)
{
    strings_free(&rustc->maps);
    strings_free(&rustc->dependency_dirs);
    strings_free(&rustc->temp_dirs);
    strings_free(&rustc->movable_variables);
}

static bool is_within_any(const char *path, const struct strings *dirs)
{
    for (size_t i = 0; i < dirs->count; i++)
        if (path_is_within(path, dirs->items[i]))
            return true;
    return false;
}

/* A linker looks at each directory on the way to a file, whose own entry says where that led. */
static bool is_on_the_way(const struct rustc_manifest *rustc, const struct task *task,
                          const char *path)
{
    const char *scratch = strings_value(&task->env, "TMPDIR");
    for (size_t i = 0; i < rustc->maps.count; i++)
        if (path_is_within(rustc->maps.items[i], path))
            return true;
    return path_is_within(scratch ? scratch : "/tmp", path);
}

bool manifest_rustc_ignores(const struct rustc_manifest *rustc, const struct fs_view *view,
                            const struct path_access *used)
{
    char *whole = path_join(view->task->cwd, used->path);
    bool is_temporary = is_within_any(whole, &rustc->temp_dirs);
    free(whole);
    if (is_temporary || strings_contain(&rustc->dependency_dirs, used->path))
        return true;
    if (used->uses & ACCESS_WRITE)
        return text_ends_with(used->path, ".o") && is_gone(view, used->path);
    if (rustc->maps.count && task_searches_for(view->task, used->path) && is_gone(view, used->path))
        return true; /* the search entry of the program that was found stands in for it */
    /* Whether a dependency's .rlib has joined its .rmeta yet is a matter of timing. */
    return !(used->uses & (ACCESS_READ | ACCESS_LIST)) &&
           (is_within_any(used->path, &rustc->dependency_dirs) ||
            is_on_the_way(rustc, view->task, used->path));
}

/* Steps back over `word` and the spaces after it. NULL if the text before `at` is another. */
static const char *before(const char *text, const char *at, const char *word)
{
    while (at && at > text && strchr(" \t\r\n", at[-1]))
        at--;
    size_t length = strlen(word);
    return at && (size_t)(at - text) >= length && !memcmp(at - length, word, length) ? at - length
                                                                                     : NULL;
}

/* Whether the string at `at` is the name in include!(concat!(env!("NAME"), ...)) or its kin. */
static bool is_in_include(const char *text, const char *at)
{
    at = before(text, before(text, at, "("), "env!");
    const char *outer = before(text, before(text, at, "("), "concat!");
    at = before(text, outer ? outer : at, "(");
    return before(text, at, "include!") || before(text, at, "include_str!") ||
           before(text, at, "include_bytes!");
}

struct variable_use {
    char *quoted;
    bool is_included, is_used_otherwise;
};

/* False if the source names a mapped directory, which would not move with its user. */
static bool scan_source(const struct rustc_manifest *rustc, const struct fs_view *view,
                        const char *path, struct variable_use *uses, size_t count)
{
    struct file_info info;
    struct buf content = {0};
    if (!view->look(view->context, path, ACCESS_READ | FS_VIEW_OPEN, &info))
        return false;
    if (info.error || info.kind != FACT_FILE)
        return true;
    bool is_movable = !file_read_fd(info.fd, LARGEST_SOURCE, &content, NULL) &&
                      !path_maps_are_named(&rustc->maps, buf_span(&content));
    file_close(info.fd);
    const char *text = buf_text(&content);
    for (struct variable_use *use = uses; use < uses + count; use++)
        for (const char *at = text; use->quoted && (at = strstr(at, use->quoted)); at++)
            *(is_in_include(text, at) ? &use->is_included : &use->is_used_otherwise) = true;
    buf_free(&content);
    return is_movable;
}

/* A path that env! puts into the code may be cut up by the optimiser, so that no search of the
 * outputs would find it. Only the sources can show that it stays out. */
static bool inputs_can_move(struct rustc_manifest *rustc, const struct fs_view *view,
                            const struct access_log *accesses)
{
    const struct strings *names = &accesses->variables;
    struct variable_use *uses = mem_new(names->count * sizeof *uses);
    bool can_move = !accesses->reads_environment;
    for (size_t i = 0; i < names->count; i++) {
        const char *value = strings_value(&view->task->env, names->items[i]);
        if (value && path_maps_are_named(&rustc->maps, span_of_text(value)))
            uses[i].quoted = mem_format("\"%s\"", names->items[i]);
    }
    for (size_t i = 0; can_move && i < accesses->paths.count; i++) {
        const struct path_access *used = accesses->paths.items[i];
        if (used->uses & ACCESS_READ && text_ends_with(used->path, ".rs"))
            can_move = scan_source(rustc, view, used->path, uses, names->count);
    }
    for (size_t i = 0; i < names->count; i++) {
        if (uses[i].quoted) {
            can_move &= uses[i].is_included && !uses[i].is_used_otherwise;
            strings_add(&rustc->movable_variables, names->items[i]);
        }
        free(uses[i].quoted);
    }
    free(uses);
    return can_move;
}

enum block_kind {
    BLOCK_MESSAGES,
    BLOCK_DEPENDENCIES,
    BLOCK_CODE,
};

static unsigned judge_block(const struct strings *maps, struct span block, enum block_kind kind)
{
    struct buf text = {0}, moved = {0};
    unsigned flags = 0;
    if (!block.size || (kind != BLOCK_MESSAGES && !maps->count))
        return 0;
    if (decompress_block(block, LIMIT_RESULT, &text, NULL))
        flags = BOUND_TO_DIR | BOUND_TO_DISPLAY;
    else if (kind == BLOCK_CODE ? path_maps_are_named(maps, buf_span(&text))
                                : !path_maps_relocate(buf_span(&text), kind == BLOCK_DEPENDENCIES,
                                                      maps, maps, &moved))
        flags = BOUND_TO_DIR;
    for (char *rest = buf_text(&text); kind == BLOCK_MESSAGES && rest && *rest;)
        flags |= rustc_is_notice(strsep(&rest, "\n")) ? 0 : BOUND_TO_DISPLAY;
    buf_free(&text);
    buf_free(&moved);
    return flags;
}

/* A macro that opens a file learns its time too, and no trace shows whether it is used. */
static bool loads_macros(const struct access_log *accesses)
{
    for (size_t i = 0; i < accesses->paths.count; i++) {
        const struct path_access *used = accesses->paths.items[i];
        if (used->uses & ACCESS_READ && text_ends_with(used->path, ".so") &&
            !word_is_in(path_name(used->path), "librustc_driver-* libstd-* libLLVM*"))
            return true;
    }
    return false;
}

unsigned manifest_rustc_judge(struct rustc_manifest *rustc, const struct fs_view *view,
                              const struct access_log *accesses, const struct result *result)
{
    unsigned flags = judge_block(&rustc->maps, result->out, BLOCK_MESSAGES) |
                     judge_block(&rustc->maps, result->errors, BLOCK_MESSAGES) |
                     (loads_macros(accesses) ? BOUND_TO_TIMES : 0);
    for (size_t i = 0; i < result->changes.count; i++) {
        const struct change *change = &result->changes.items[i];
        flags |= judge_block(&rustc->maps, change->content,
                             text_ends_with(change->path, ".d") ? BLOCK_DEPENDENCIES : BLOCK_CODE);
    }
    if (rustc->maps.count && !(flags & BOUND_TO_DIR) && inputs_can_move(rustc, view, accesses))
        return flags | MESSAGES_NAME_ROOT;
    strings_free(&rustc->maps);
    strings_free(&rustc->movable_variables);
    return flags | BOUND_TO_DIR;
}

struct manifest_entry manifest_rustc_entry(const struct rustc_manifest *rustc, const char *path,
                                           unsigned uses)
{
    const char *rest;
    int number = path_maps_find(&rustc->maps, path, &rest);
    if (rustc->maps.count && uses & ACCESS_WRITE && text_ends_with(path, ".d"))
        uses |= OUTPUT_NAMES_ROOT;
    return (struct manifest_entry){number < 0 ? BASE_NONE : BASE_MAPPED + number, uses, rest};
}

void manifest_rustc_add_variables(const struct rustc_manifest *rustc,
                                  const struct access_log *accesses, struct manifest *manifest)
{
    if (accesses->reads_environment)
        manifest_add(manifest, (struct manifest_entry){BASE_VARIABLE, ACCESS_LIST, ""});
    for (size_t i = 0; i < accesses->variables.count; i++) {
        const char *name = accesses->variables.items[i];
        bool is_movable = strings_contain(&rustc->movable_variables, name);
        manifest_add(manifest, (struct manifest_entry){
                                   BASE_VARIABLE, is_movable ? ACCESS_STAT : ACCESS_READ, name});
    }
}
