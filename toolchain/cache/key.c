#include "toolchain/cache/key.h"

#include <string.h>

#include "base/path.h"
#include "toolchain/cache/basedir.h"

/* Every byte of it, but for the root at the start of a path. */
static void hash_as_spelled(const struct basedir *basedir, const struct cache_arg *arg,
                            struct hasher *hasher)
{
    char *const *argv = basedir->task->argv.items;
    const char *last = argv[arg->last];
    basedir_hash_number(hasher, arg->last - arg->first);
    for (size_t i = arg->first; i < arg->last; i++)
        hasher_add_field(hasher, span_of_text(argv[i]));
    basedir_hash_number(hasher, arg->kind);
    hasher_add_field(hasher, span_of(last, strlen(last) - strlen(arg->value)));
    basedir_hash_value(basedir, arg, hasher);
}

static void hash_list(struct hasher *hasher, const struct strings *list)
{
    basedir_hash_number(hasher, list->count);
    for (size_t i = 0; i < list->count; i++)
        hasher_add_field(hasher, span_of_text(list->items[i]));
}

/* Nothing is known of what a general command ignores, so it is tied to all that it inherits. */
static struct cache_key generic_key(const struct task *task)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh general recipe 2"));
    hasher_add_field(&hasher, span_of_text(task->program));
    hasher_add_field(&hasher, span_of_text(task->cwd));
    hash_list(&hasher, &task->argv);
    hash_list(&hasher, &task->env);
    basedir_hash_number(&hasher, task->umask);
    for (size_t fd = 0; fd < COUNT_OF(task->inheritance.streams); fd++)
        basedir_hash_number(&hasher, task->inheritance.streams[fd].kind);
    cache_key_hash_display(task, &hasher);
    return (struct cache_key){.key = hasher_finish(&hasher)};
}

struct cache_key cache_key_direct(const struct task *task, const struct cache_params *params)
{
    if (task->is_generic)
        return generic_key(task);
    struct basedir basedir;
    basedir_start(&basedir, task, params);
    const struct cache_args *args = &basedir.args;
    for (size_t i = 0; i < args->list.count; i++)
        basedir_judge_arg(&basedir, &args->list.items[i]);
    basedir.is_tied |= basedir_may_name_lambdas(&basedir) || basedir_sanitizer_names_root(&basedir);

    struct hasher hasher;
    basedir_hash_start(&basedir, "mesh exact recipe 1", &hasher);
    for (size_t i = 0; i < args->list.count; i++)
        hash_as_spelled(&basedir, &args->list.items[i], &hasher);
    struct cache_key cache_key = basedir_finish(&basedir, &hasher);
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
            basedir_hash_number(hasher, strlen(arg->value));
    }
    args_free(&args);
}

void cache_key_hash_display(const struct task *task, struct hasher *hasher)
{
    /* gcc measures the terminal on its standard input. */
    for (size_t i = 0; i < COUNT_OF(task->terminals); i++) {
        const struct task_terminal *terminal = &task->terminals[i];
        basedir_hash_number(hasher, terminal->is_terminal);
        basedir_hash_number(hasher, terminal->is_terminal ? terminal->columns : 0);
    }
    basedir_hash_number(hasher, task->output_is_merged);
    basedir_hash_variables(task, true, hasher);
    if (task->terminals[2].is_terminal)
        hash_path_lengths(task, hasher);
    basedir_hash_number(hasher, 0);
}
