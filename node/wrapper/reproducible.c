#include "node/wrapper/reproducible.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "node/wrapper/names.h"
#include "toolchain/command/inputs.h"

/* By name where that tells, since reading the program takes longer than all the rest. */
static bool is_gcc_or_clang(const char *program)
{
    char real[LIMIT_PATH];
    if (!realpath(program, real))
        return false;
    const char *names[] = {path_name(program), path_name(real)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (name_is_compiler(names[i]) &&
            (strstr(names[i], "gcc") || strstr(names[i], "g++") || strstr(names[i], "clang")))
            return true;
    struct compiler_cache cache = {0};
    bool is_known =
        !strstr(names[0], "clang-cl") && compiler_identify(&cache, real).family != COMPILER_UNKNOWN;
    compiler_cache_free(&cache);
    return is_known;
}

/* Headers count, so that a precompiled one is made as its users are. Probes read stdin. */
static const char *first_source(const struct command *command)
{
    for (size_t i = 0; i < command->operands.count; i++) {
        const struct operand *operand = &command->operands.items[i];
        if (operand->language->role != LANGUAGE_FOREIGN && strcmp(operand->path, "-") != 0)
            return operand->path;
    }
    return NULL;
}

/* Each of these would fail if the map came first. */
static bool takes_other_options(const struct command *command)
{
    const struct strings *words = &command->words[DIALECT_DRIVER];
    return command->scanned_compiler || strings_contain(words, "--driver-mode=cl") ||
           (words->count && text_starts_with(words->items[0], "-cc1"));
}

/* As the planner finds it, for free(); NULL if the command has no source to map. */
static char *find_root(const struct task *task)
{
    struct command command;
    struct plan plan = {0};
    char *root = NULL;
    command_parse(&command, task, &plan);
    const char *source = first_source(&command);
    if (source && !takes_other_options(&command)) {
        struct survey survey;
        survey_init(&survey);
        struct scope *scope = survey_new_scope(&survey, task);
        root = inputs_root(&survey, scope, task, source);
        scope_free(scope);
        survey_free(&survey);
    }
    command_free(&command);
    plan_free(&plan);
    return root;
}

static struct strings borrow(char **list)
{
    struct strings strings = {.items = list};
    while (list[strings.count])
        strings.count++;
    return strings;
}

static char **with_map(const struct strings *argv, const char *root)
{
    /* What is returned lasts as long as the process. */
    static struct strings command;
    char *map = mem_format("-ffile-prefix-map=%s=.", root);
    /* gcc and clang would split a map with two equals signs differently. */
    if (!root[1] || strchr(root, '=') || strings_contain(argv, map)) {
        free(map);
        return argv->items;
    }
    struct strings made = {0};
    strings_add(&made, argv->items[0]);
    strings_adopt(&made, map);
    for (size_t i = 1; i < argv->count; i++)
        strings_add(&made, argv->items[i]);
    strings_free(&command);
    command = made;
    return command.items;
}

char **reproducible_apply(const char *program, char **argv)
{
    char cwd[LIMIT_PATH];
    if (!getcwd(cwd, sizeof cwd) || cwd[0] != '/' || !is_gcc_or_clang(program))
        return argv;
    struct task task = {.cwd = cwd, .argv = borrow(argv), .env = borrow(environ)};
    char *root = find_root(&task);
    if (!root)
        return argv;
    setenv("SOURCE_DATE_EPOCH", "0", 0);
    /* Debug information would name a link, which the map misses. A stale value means nothing to the
     * compiler, but a key cannot tell it from a link. */
    if (getenv("PWD"))
        setenv("PWD", cwd, 1);
    char **command = with_map(&task.argv, root);
    free(root);
    return command;
}
