#include "toolchain/cache/key.h"

#include <string.h>

#include "base/path.h"
#include "toolchain/cache/basedir.h"

/* Every byte of it, but for the root at the start of a path. */
static void hash_as_spelled(const struct footing *footing, const struct word *word,
                            struct hasher *hasher)
{
    char *const *argv = footing->task->argv.items;
    const char *last = argv[word->last];
    footing_hash_number(hasher, word->last - word->first);
    for (size_t i = word->first; i < word->last; i++)
        hasher_add_field(hasher, span_of_text(argv[i]));
    footing_hash_number(hasher, word->kind);
    hasher_add_field(hasher, span_of(last, strlen(last) - strlen(word->value)));
    footing_hash_value(footing, word, hasher);
}

static void hash_list(struct hasher *hasher, const struct strings *list)
{
    footing_hash_number(hasher, list->count);
    for (size_t i = 0; i < list->count; i++)
        hasher_add_field(hasher, span_of_text(list->items[i]));
}

/* Nothing is known of what a general command ignores, so it is tied to all that it inherits. */
static struct recipe recipe_general(const struct task *task)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text("mesh general recipe 2"));
    hasher_add_field(&hasher, span_of_text(task->program));
    hasher_add_field(&hasher, span_of_text(task->cwd));
    hash_list(&hasher, &task->argv);
    hash_list(&hasher, &task->env);
    footing_hash_number(&hasher, task->umask);
    for (size_t fd = 0; fd < COUNT_OF(task->inheritance.streams); fd++)
        footing_hash_number(&hasher, task->inheritance.streams[fd].kind);
    recipe_hash_display(task, &hasher);
    return (struct recipe){.key = hasher_finish(&hasher)};
}

struct recipe recipe_exact(const struct task *task, const struct terms *terms)
{
    if (task->is_general)
        return recipe_general(task);
    struct footing footing;
    footing_start(&footing, task, terms);
    const struct words *words = &footing.words;
    for (size_t i = 0; i < words->list.count; i++)
        footing_judge_word(&footing, &words->list.items[i]);
    footing.is_tied |= footing_may_name_lambdas(&footing) || footing_sanitizer_names_root(&footing);

    struct hasher hasher;
    footing_hash_start(&footing, "mesh exact recipe 1", &hasher);
    for (size_t i = 0; i < words->list.count; i++)
        hash_as_spelled(&footing, &words->list.items[i], &hasher);
    struct recipe recipe = footing_finish(&footing, &hasher);
    footing_free(&footing);
    return recipe;
}

/* On a terminal clang may break a message's line, at a place that depends on the length of the path
 * before it. gcc does that only with -fmessage-length. */
static void hash_path_lengths(const struct task *task, struct hasher *hasher)
{
    const char *name = path_name(task->program);
    if (!strstr(name, "clang") && (strstr(name, "gcc") || strstr(name, "g++")))
        return;
    struct words words;
    words_read(&words, &task->argv);
    for (size_t i = 0; i < words.list.count; i++) {
        const struct word *word = &words.list.items[i];
        if (word_is_path(word) && word->value[0] == '/')
            footing_hash_number(hasher, strlen(word->value));
    }
    words_free(&words);
}

void recipe_hash_display(const struct task *task, struct hasher *hasher)
{
    /* gcc measures the terminal on its standard input. */
    for (size_t i = 0; i < COUNT_OF(task->terminals); i++) {
        const struct terminal *terminal = &task->terminals[i];
        footing_hash_number(hasher, terminal->is_terminal);
        footing_hash_number(hasher, terminal->is_terminal ? terminal->columns : 0);
    }
    footing_hash_number(hasher, task->output_is_merged);
    footing_hash_variables(task, true, hasher);
    if (task->terminals[2].is_terminal)
        hash_path_lengths(task, hasher);
    footing_hash_number(hasher, 0);
}
