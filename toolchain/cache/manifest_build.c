/* Turns the access log of a finished run into a manifest, or finds that it cannot be cached. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/path.h"
#include "base/reason.h"
#include "base/word_list.h"
#include "toolchain/cache/manifest.h"
#include "toolchain/cache/manifest_rustc.h"
#include "toolchain/cache/relocate.h"
#include "toolchain/policy/access_policy.h"

struct manifest_path {
    const char *path;
    unsigned uses;
    bool is_absent;
};

struct manifest_builder {
    const struct fs_view *view;
    const struct access_log *preprocessing;
    const struct result *result;
    struct cache_args args;
    const char *root;
    unsigned flags;       /* the manifest's */
    unsigned input_flags; /* of all the inputs' digests */
    VEC(struct manifest_path) inputs;
    struct manifest_path *outputs; /* one for each change */
    struct rustc_manifest *rustc;  /* NULL for any other compiler */
    struct err *err;
};

static size_t without_end_slashes(const char *text, size_t length)
{
    while (length && text[length - 1] == '/')
        length--;
    return length;
}

bool task_searches_for(const struct task *task, const char *path)
{
    const char *list = strings_value(&task->env, "PATH"), *name = path_name(path);
    size_t dir_length = without_end_slashes(path, (size_t)(name - path));
    if (!*name || name[0] == '.' || language_is_source_text(name))
        return false;
    for (size_t length = 0; list; list = list[length] ? list + length + 1 : NULL) {
        length = strcspn(list, ":");
        if (length
                ? without_end_slashes(list, length) == dir_length && !memcmp(list, path, dir_length)
                : !dir_length || (dir_length == 1 && path[0] == '.'))
            return true;
    }
    return false;
}

static bool word_leads_to(const char *arg, const char *path)
{
    for (const char *at = strchr(arg, '/'); at; at = strchr(at + strcspn(at, ":,"), '/')) {
        size_t length = without_end_slashes(at, strcspn(at, ":,"));
        bool is_relative = !length && at - arg > 2 && at[-1] != '=';
        if (!is_relative && !strncmp(path, at, length) && path[length] == '/')
            return true;
    }
    return false;
}

bool task_leads_to(const struct task *task, const char *path)
{
    for (size_t i = 0; i < task->argv.count; i++)
        if (word_leads_to(task->argv.items[i], path))
            return true;
    for (size_t i = 0; i < task->env.count; i++) {
        const char *entry = task->env.items[i];
        if (!word_is_in(entry, "PATH=* PWD=* HOME=*") && word_leads_to(entry, path))
            return true;
    }
    return false;
}

static size_t find_change(const struct result *result, const char *real)
{
    size_t at = 0;
    while (at < result->changes.count && strcmp(result->changes.items[at].path, real) != 0)
        at++;
    return at;
}

static bool stamp_holds(const struct path_access *used, const struct file_info *info)
{
    const struct file_stamp *stamp = &used->stamp;
    if (!used->has_stamp || stamp->error || info->error)
        return !used->has_stamp || stamp->error == info->error;
    const struct stat *now = info->status;
    bool has_content = info->kind == FACT_FILE || used->uses & ACCESS_LIST;
    return now && now->st_dev == stamp->device && now->st_ino == stamp->inode &&
           (!has_content || clock_nanoseconds(now->st_ctim) == stamp->ctime_ns);
}

static int look(const struct manifest_builder *builder, const char *path, unsigned uses,
                struct file_info *info)
{
    const struct fs_view *view = builder->view;
    unsigned followed = uses & ~(unsigned)ACCESS_LSTAT;
    if (!view->look(view->context, path, followed ? followed : ACCESS_LSTAT, info))
        return err_set(builder->err, "%s cannot be checked", path);
    return 0;
}

static int take_written(struct manifest_builder *builder, const struct path_access *used)
{
    struct file_info info;
    if (used->uses & ACCESS_READ)
        return err_set(builder->err, "it reads %s before it writes it", used->path);
    char *place = manifest_place_of(builder->view, used->path);
    /* No entry could say that it is the directory that was missing. */
    if (!place && builder->result->exit_status)
        return err_set(builder->err, "it failed, and %s has no directory", used->path);
    size_t at = find_change(builder->result, place ? place : "");
    free(place);
    if (at < builder->result->changes.count) {
        builder->outputs[at] = (struct manifest_path){used->path, ACCESS_WRITE, false};
        return 0;
    }
    if (used->uses & ACCESS_TEMP)
        return 0;
    /* It was only to be removed, which a cached result can stand in for while it is not there. */
    if (look(builder, used->path, ACCESS_LSTAT, &info))
        return -1;
    if (info.error != ENOENT)
        return err_set(builder->err, "it writes to %s in an unusual way", used->path);
    VEC_PUSH(builder->inputs, ((struct manifest_path){used->path, ACCESS_LSTAT, true}));
    return 0;
}

/* The asker runs the preprocessor too, so what that found missing needs no check. */
static int judge_for_cpp_key(const struct manifest_builder *builder, const struct path_access *used,
                             const struct file_info *info, bool *is_needed)
{
    const struct path_access *early = access_log_find(builder->preprocessing, used->path);
    if (early && (early->uses == ACCESS_LSTAT) == (used->uses == ACCESS_LSTAT) &&
        !stamp_holds(early, info))
        return err_set(builder->err, "%s changed while it ran", used->path);
    *is_needed = !early || (!info->error && info->kind != FACT_DIR);
    if (!early && !info->error && info->kind == FACT_FILE && used->uses & ACCESS_READ &&
        !(info->digest.flags & INPUT_IS_PROGRAM) && !access_is_system_path(info->real))
        return err_set(builder->err, "the preprocessor does not read %s", used->path);
    return 0;
}

static int take_input(struct manifest_builder *builder, const struct path_access *used)
{
    struct file_info info;
    bool is_needed = true;
    if (look(builder, used->path, used->uses, &info))
        return -1;
    if (!info.error && find_change(builder->result, info.real) < builder->result->changes.count)
        return used->uses & ACCESS_READ
                   ? err_set(builder->err, "it reads its own output %s", used->path)
                   : 0;
    if (!stamp_holds(used, &info))
        return err_set(builder->err, "%s changed while it ran", used->path);
    if (builder->preprocessing && judge_for_cpp_key(builder, used, &info, &is_needed))
        return -1;
    if (!info.error && info.kind == FACT_FILE && used->uses & ACCESS_READ)
        builder->input_flags |= info.digest.flags;
    /* A prefix map goes by text, and would take /home/a/work2 for part of /home/a/work. */
    if (is_needed && text_starts_with(used->path, builder->root) &&
        !path_is_within(used->path, builder->root))
        builder->flags |= BOUND_TO_DIR;
    if (is_needed)
        VEC_PUSH(builder->inputs,
                 ((struct manifest_path){used->path, used->uses, info.error != 0}));
    return 0;
}

static bool is_relocatable(const struct manifest_builder *builder, struct span block, bool is_file)
{
    const char *root = builder->root;
    struct buf text = {0}, again = {0};
    bool is_same = !decompress_block(block, LIMIT_RESULT, &text, NULL) &&
                   (is_file ? relocate_dependencies(buf_span(&text), builder->view->params->family,
                                                    root, root, &again)
                            : relocate_messages(buf_span(&text), root, root, &again)) &&
                   span_equal(buf_span(&text), buf_span(&again));
    buf_free(&text);
    buf_free(&again);
    return is_same;
}

/* Whether the block names the project's directory in a way that can be rewritten for another. If it
 * names it in any other way, the result is bound to it. */
static bool names_root_movably(struct manifest_builder *builder, struct span block, bool is_file)
{
    enum {
        ROOT = 1,
        LINE_TABLE = 2,
        ALIAS = 4
    };
    const struct fs_view *view = builder->view;
    if (!block.size || !view->cache_key.is_portable || builder->flags & BOUND_TO_DIR)
        return false;
    const char *alias = strings_value(&view->task->env, "PWD");
    bool is_alias = alias && path_is_clean(alias) && !path_is_within(alias, builder->root) &&
                    !path_is_within(builder->root, alias);
    unsigned found = decompress_search(
        block, LIMIT_RESULT,
        (const char *[]){builder->root, "debug_line", is_alias ? alias : NULL, NULL});
    bool is_movable =
        found & ROOT && view->cache_key.maps_root && is_relocatable(builder, block, is_file);
    /* For a .loc the assembler records its directory unasked, often compressed. */
    bool may_hide_root =
        is_file && found & LINE_TABLE && !args_have(&builder->args, ARG_DEBUG, NULL);
    if ((found & ROOT && !is_movable) || found & ALIAS || may_hide_root)
        builder->flags |= BOUND_TO_DIR;
    return is_movable;
}

static bool has_usual_mode(const struct manifest_builder *builder, const struct change *change)
{
    return change->mode == 0666 ||
           ((builder->rustc || builder->view->params->is_probe) && change->mode == 0777);
}

static int judge_outputs(struct manifest_builder *builder)
{
    const struct result *result = builder->result;
    for (size_t i = 0; i < result->changes.count; i++) {
        const struct change *change = &result->changes.items[i];
        if (!change_is_plain(change) || !has_usual_mode(builder, change) ||
            !builder->outputs[i].path)
            return err_set(builder->err, "%s is not written as a plain new file", change->path);
        if (names_root_movably(builder, change->content, true))
            builder->outputs[i].uses |= OUTPUT_NAMES_ROOT;
    }
    if (result->out.size || result->errors.size)
        builder->flags |= BOUND_TO_DISPLAY;
    if (names_root_movably(builder, result->out, false))
        builder->flags |= MESSAGES_NAME_ROOT;
    if (names_root_movably(builder, result->errors, false))
        builder->flags |= MESSAGES_NAME_ROOT;
    return 0;
}

static int judge_probe(const struct manifest_builder *builder)
{
    const struct result *result = builder->result;
    const char *scratch_dir = builder->view->params->scratch_dir;
    if (scratch_dir && result_may_hold(result, path_name(scratch_dir)))
        return err_set(builder->err, "its result names its scratch directory");
    if (!result->exit_status)
        return 0;
    for (size_t i = 0; i < builder->inputs.count; i++)
        if (!builder->inputs.items[i].is_absent &&
            text_ends_with(builder->inputs.items[i].path, ".mo"))
            return err_set(builder->err, "it failed, and its messages may be translated");
    return result_blames_inputs(result)
               ? 0
               : err_set(builder->err, "it failed, and the PC may be to blame");
}

/* From another directory, a compiler would still come to this one by its own include path, or by
 * one that the command gives. */
static bool root_is_reached_from_above(const struct manifest_builder *builder)
{
    const struct task *task = builder->view->task;
    bool is_clear_of_toolchain =
        path_is_within(builder->root, "/usr/src") ||
        (path_is_within(builder->root, "/opt") && path_is_within(task->program, "/usr"));
    return (access_is_system_path(builder->root) && !is_clear_of_toolchain) ||
           task_leads_to(task, builder->root);
}

/* A key is made without the disk, so it takes a module map to be one that names no module: empty
 * for clang, and "$root ." for gcc. Any other binds the result to its directory. */
static bool has_modules(const struct manifest_builder *builder)
{
    const struct fs_view *view = builder->view;
    const struct cache_args *args = &builder->args;
    struct file_info info;
    bool has_map = false, is_bare = true;
    for (size_t i = 0; i < args->list.count; i++) {
        const struct cache_arg *arg = &args->list.items[i];
        if (arg->kind != ARG_MODULES || !*arg->value)
            continue;
        size_t most = arg->name[0] == '@' ? 0 : strlen("$root .\n");
        has_map = true;
        is_bare &= view->look(view->context, arg->value, ACCESS_READ, &info) && !info.error &&
                   info.size <= most;
    }
    return args_have(args, ARG_MODULES, NULL) && !(has_map && is_bare);
}

static void judge_bindings(struct manifest_builder *builder, const struct access_log *accesses)
{
    if (builder->input_flags & INPUT_COMPARES_TIMES || access_log_may_show_mtime(accesses))
        builder->flags |= BOUND_TO_TIMES;
    if (builder->input_flags & INPUT_NAMES_ROOT || accesses->left_its_dir ||
        root_is_reached_from_above(builder) || has_modules(builder))
        builder->flags |= BOUND_TO_DIR;
}

/* These tell of the user, not of the compile: their own directories along PATH, which a search
 * entry stands in for, the directories above the project, and a PWD that is out of date. */
static bool is_personal(const struct manifest_builder *builder,
                        const struct manifest_path *used_path, bool is_searched)
{
    const struct task *task = builder->view->task;
    const char *path = used_path->path, *alias = strings_value(&task->env, "PWD");
    if (path[0] != '/' || path_is_within(path, builder->root))
        return false;
    if (!is_searched && path_is_clean(path) && path_is_within(builder->root, path))
        return !(used_path->uses & (ACCESS_READ | ACCESS_LIST));
    bool is_own = is_searched ? used_path->is_absent
                              : alias && !strcmp(path, alias) && !used_path->is_absent &&
                                    !(used_path->uses & (ACCESS_READ | ACCESS_LIST));
    return is_own && !access_is_system_path(path) && !task_leads_to(task, path);
}

static void add_entry(const struct manifest_builder *builder, const struct manifest_path *used_path,
                      bool is_portable, struct manifest *manifest)
{
    if (builder->rustc) {
        manifest_add(manifest,
                     manifest_rustc_entry(builder->rustc, used_path->path, used_path->uses));
        return;
    }
    const char *in_scratch =
        cache_params_past_scratch(builder->view->params, builder->view->task->cwd, used_path->path);
    if (in_scratch) {
        manifest_add(manifest, (struct manifest_entry){BASE_SCRATCH, used_path->uses, in_scratch});
        return;
    }
    bool is_in_root = is_portable && path_is_within(used_path->path, builder->root);
    manifest_add(manifest, (struct manifest_entry){
                               is_in_root ? BASE_ROOT : BASE_NONE, used_path->uses,
                               used_path->path + (is_in_root ? strlen(builder->root) : 0)});
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct manifest_path *)left)->path,
                  ((const struct manifest_path *)right)->path);
}

static void write_entries(struct manifest_builder *builder, struct manifest *manifest)
{
    bool is_portable = builder->view->cache_key.is_portable && !(builder->flags & BOUND_TO_DIR);
    struct strings searched = {0};
    manifest->flags = builder->flags;
    if (builder->inputs.count)
        qsort(builder->inputs.items, builder->inputs.count, sizeof(struct manifest_path),
              compare_paths);
    for (size_t i = 0; i < builder->inputs.count; i++) {
        const struct manifest_path *used_path = &builder->inputs.items[i];
        bool is_searched = task_searches_for(builder->view->task, used_path->path);
        if (is_searched && !strings_contain(&searched, path_name(used_path->path)))
            strings_add(&searched, path_name(used_path->path));
        if (!is_portable || !is_personal(builder, used_path, is_searched))
            add_entry(builder, used_path, is_portable, manifest);
    }
    for (size_t i = 0; i < searched.count; i++)
        manifest_add(manifest,
                     (struct manifest_entry){BASE_SEARCH, ACCESS_STAT, searched.items[i]});
    for (size_t i = 0; i < builder->result->changes.count; i++)
        add_entry(builder, &builder->outputs[i], is_portable, manifest);
    strings_free(&searched);
}

static bool messages_suit_cpp_key(struct span block)
{
    struct buf text = {0};
    bool suits = !block.size || (!decompress_block(block, LIMIT_RESULT, &text, NULL) &&
                                 cache_key_cpp_covers(buf_span(&text)));
    buf_free(&text);
    return suits;
}

int manifest_build(const struct fs_view *view, const struct access_log *accesses,
                   const struct access_log *preprocessing, const struct result *result,
                   struct manifest *manifest, struct err *err)
{
    const struct compiler_ops *ops = compiler_ops_of(view->params->family);
    if (accesses->uncacheable[0] || (preprocessing && preprocessing->uncacheable[0]))
        return err_set(err, "%s",
                       accesses->uncacheable[0] ? accesses->uncacheable
                                                : preprocessing->uncacheable);
    if (compiler_may_have_broken(view->params->family, result) && !view->params->is_probe)
        return err_set(err, "it failed");
    /* rustc always reads some, so the library that tells of them was not loaded. */
    if (view->params->family == COMPILER_RUSTC && !accesses->variables.count)
        return err_set(err, "what its macros read cannot be seen, as under LD_PRELOAD");
    if ((accesses->read_time_zone && !view->params->clock_is_fixed) ||
        ops->stamps_time(&view->task->argv))
        return err_set(err, "%s", reason_of(REASON_CLOCK).text);
    if (preprocessing && !messages_suit_cpp_key(result->errors))
        return err_set(err, "its messages may depend on macros that it does not use");
    struct manifest_builder builder = {
        .view = view,
        .preprocessing = preprocessing,
        .result = result,
        .root = view->params->root,
        .outputs = mem_new(result->changes.count * sizeof(struct manifest_path)),
        .err = err};
    struct rustc_manifest rustc = {0};
    if (view->params->family == COMPILER_RUSTC)
        manifest_rustc_start(builder.rustc = &rustc, view, accesses);
    int status = 0;
    ops->classify_args(&view->task->argv, &builder.args);
    if (preprocessing && has_modules(&builder))
        status = err_set(err, "its module map may hold what the preprocessor passes by");
    /* The project's files first: they may be edited while the compiler is still being hashed. */
    for (int system = 0; system < 2; system++)
        for (size_t i = 0; !status && i < accesses->paths.count; i++) {
            const struct path_access *used = accesses->paths.items[i];
            if (access_is_system_path(used->path) == system &&
                !(builder.rustc && manifest_rustc_ignores(&rustc, view, used)))
                status = used->uses & ACCESS_WRITE ? take_written(&builder, used)
                                                   : take_input(&builder, used);
        }
    judge_bindings(&builder, accesses);
    if (!status)
        status = judge_outputs(&builder);
    if (!status && view->params->is_probe)
        status = judge_probe(&builder);
    if (!status && builder.rustc) {
        builder.flags = manifest_rustc_judge(&rustc, view, accesses, result);
        manifest_rustc_add_variables(&rustc, accesses, manifest);
    }
    if (!status)
        write_entries(&builder, manifest);
    manifest_rustc_free(&rustc);
    args_free(&builder.args);
    free(builder.inputs.items);
    free(builder.outputs);
    return status;
}
