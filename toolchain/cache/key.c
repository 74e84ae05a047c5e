#include "toolchain/cache/key.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "toolchain/cache/basedir.h"
#include "toolchain/compiler/rustc.h"
#include "toolchain/fs/elf.h"

void key_hash_number(struct hasher *hasher, uint64_t number)
{
    uint64_t bytes = htole64(number);
    hasher_add(hasher, span_of(&bytes, sizeof bytes));
}

/* In a portable key, a path that begins with the root has been judged to lie inside it. */
static void hash_path(const struct basedir *basedir, const char *path, struct hasher *hasher)
{
    bool is_cut = !basedir->is_tied && text_starts_with(path, basedir->params->root);
    key_hash_number(hasher, is_cut);
    hasher_add_field(hasher, span_of_text(path + (is_cut ? strlen(basedir->params->root) : 0)));
}

void key_hash_value(const struct basedir *basedir, const struct cache_arg *arg,
                    struct hasher *hasher)
{
    const char *in_scratch =
        arg->kind == ARG_OBJECT
            ? cache_params_past_scratch(basedir->params, basedir->task->cwd, arg->value)
            : NULL;
    if (in_scratch) {
        key_hash_number(hasher, 2); /* unlike either mark of hash_path */
        hasher_add_field(hasher, span_of_text(in_scratch));
    } else if (arg_is_path(arg) || arg->kind == ARG_MAP) {
        hash_path(basedir, arg->value, hasher);
    } else {
        hasher_add_field(hasher, span_of_text(arg->value));
    }
}

/* By name alone: of two that share one, the first counts, so they keep their order. */
static int compare_variables(const void *left, const void *right)
{
    char *const *a = *(char *const *const *)left, *const *b = *(char *const *const *)right;
    size_t a_length = strcspn(*a, "="), b_length = strcspn(*b, "=");
    int order = memcmp(*a, *b, MIN_OF(a_length, b_length));
    if (order)
        return order;
    if (a_length != b_length)
        return a_length < b_length ? -1 : 1;
    return (a > b) - (a < b);
}

/* Those for display alone, or else those that a key holds. */
static void hash_variables(const struct task *task, bool for_display, struct hasher *hasher)
{
    VEC(char **) chosen = {0};
    for (size_t i = 0; i < task->env.count; i++) {
        char **entry = &task->env.items[i];
        if (for_display ? basedir_is_for_display(*entry) : basedir_is_keyed(*entry))
            VEC_PUSH(chosen, entry);
    }
    if (chosen.count)
        qsort((void *)chosen.items, chosen.count, sizeof *chosen.items, compare_variables);
    key_hash_number(hasher, chosen.count);
    for (size_t i = 0; i < chosen.count; i++)
        hasher_add_field(hasher, span_of_text(*chosen.items[i]));
    free((void *)chosen.items);
}

void key_hash_start(const struct basedir *basedir, const char *tag, struct hasher *hasher)
{
    const struct task *task = basedir->task;
    const struct cache_params *params = basedir->params;
    struct elf_target target = elf_own_target();
    hasher_start(hasher);
    hasher_add_field(hasher, span_of_text(tag));
    key_hash_number(hasher, target.machine);
    key_hash_number(hasher, target.class);
    key_hash_number(hasher, target.byte_order);
    key_hash_number(hasher, params->family);
    key_hash_number(hasher, params->clock_is_fixed);
    key_hash_number(hasher, params->processor);
    hasher_add(hasher, span_of(&params->sources, sizeof params->sources));
    hasher_add_field(hasher, span_of_text(basedir->is_tied ? params->root : ""));
    hash_path(basedir, task->cwd, hasher);
    hasher_add_field(hasher, span_of_text(basedir->pwd ? basedir->pwd : ""));
    hash_path(basedir, task->program, hasher);
    hash_path(basedir, task->argv.count ? task->argv.items[0] : "", hasher);
    hash_variables(task, false, hasher);
}

struct cache_key key_finish(const struct basedir *basedir, struct hasher *hasher)
{
    return (struct cache_key){.key = hasher_finish(hasher),
                              .is_portable = !basedir->is_tied,
                              .maps_root = !basedir->is_tied && basedir->has_map};
}

/* Every byte of it, but for the root at the start of a path. */
static void hash_as_spelled(const struct basedir *basedir, const struct cache_arg *arg,
                            struct hasher *hasher)
{
    char *const *argv = basedir->task->argv.items;
    const char *last = argv[arg->last];
    key_hash_number(hasher, arg->last - arg->first);
    for (size_t i = arg->first; i < arg->last; i++)
        hasher_add_field(hasher, span_of_text(argv[i]));
    key_hash_number(hasher, arg->kind);
    hasher_add_field(hasher, span_of(last, strlen(last) - strlen(arg->value)));
    key_hash_value(basedir, arg, hasher);
}

static void hash_list(struct hasher *hasher, const struct strings *list)
{
    key_hash_number(hasher, list->count);
    for (size_t i = 0; i < list->count; i++)
        hasher_add_field(hasher, span_of_text(list->items[i]));
}

/* Nothing is known of what a generic command ignores, so it is tied to all that it inherits. */
static struct cache_key generic_key(const struct task *task)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh general recipe 2"));
    hasher_add_field(&hasher, span_of_text(task->program));
    hasher_add_field(&hasher, span_of_text(task->cwd));
    hash_list(&hasher, &task->argv);
    hash_list(&hasher, &task->env);
    key_hash_number(&hasher, task->umask);
    for (size_t fd = 0; fd < COUNT_OF(task->inheritance.streams); fd++)
        key_hash_number(&hasher, task->inheritance.streams[fd].kind);
    cache_key_hash_display(task, &hasher);
    return (struct cache_key){.key = hasher_finish(&hasher)};
}

struct cache_key cache_key_direct(const struct task *task, const struct cache_params *params)
{
    if (task->is_generic)
        return generic_key(task);
    if (params->family == COMPILER_RUSTC)
        return cache_key_rustc(task, params);
    struct basedir basedir;
    basedir_start(&basedir, task, params);
    const struct cache_args *args = &basedir.args;
    for (size_t i = 0; i < args->list.count; i++)
        basedir_judge_arg(&basedir, &args->list.items[i]);
    basedir.is_tied |= basedir_may_name_lambdas(&basedir) || basedir_sanitizer_names_root(&basedir);
    /* gfortran maps no path in __FILE__ or a run-time message, and compresses its modules. */
    basedir.is_tied |= args->has_fortran && basedir.names_root;

    struct hasher hasher;
    key_hash_start(&basedir, "mesh exact recipe 1", &hasher);
    for (size_t i = 0; i < args->list.count; i++)
        hash_as_spelled(&basedir, &args->list.items[i], &hasher);
    struct cache_key cache_key = key_finish(&basedir, &hasher);
    basedir_free(&basedir);
    return cache_key;
}

/* On a terminal clang may break a message's line, at a place that depends on the length of the path
 * before it. gcc does that only with -fmessage-length. */
static void hash_path_lengths(const struct task *task, struct hasher *hasher)
{
    const char *name = path_name(task->program);
    if (!strstr(name, "clang") && (strstr(name, "gcc") || strstr(name, "g++")))
        return;
    struct cache_args args;
    compiler_ops_of(COMPILER_CLANG)->classify_args(&task->argv, &args);
    for (size_t i = 0; i < args.list.count; i++) {
        const struct cache_arg *arg = &args.list.items[i];
        if (arg_is_path(arg) && arg->value[0] == '/')
            key_hash_number(hasher, strlen(arg->value));
    }
    args_free(&args);
}

void cache_key_hash_display(const struct task *task, struct hasher *hasher)
{
    /* gcc measures the terminal on its standard input. */
    for (size_t i = 0; i < COUNT_OF(task->terminals); i++) {
        const struct task_terminal *terminal = &task->terminals[i];
        key_hash_number(hasher, terminal->is_terminal);
        key_hash_number(hasher, terminal->is_terminal ? terminal->columns : 0);
    }
    key_hash_number(hasher, task->output_is_merged);
    hash_variables(task, true, hasher);
    const char *width = rustc_is_named(task->program)
                            ? rustc_option(task->argv.items, "--diagnostic-width", "")
                            : NULL;
    if (width)
        hasher_add_field(hasher, span_of_text(width));
    if (task->terminals[2].is_terminal)
        hash_path_lengths(task, hasher);
    key_hash_number(hasher, 0);
}
