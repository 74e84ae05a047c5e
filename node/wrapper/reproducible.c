#include "node/wrapper/reproducible.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/compiler/gcc.h"

/* By content: a name tells neither the version, nor which compiler a script would run. */
static struct compiler identify(const char *program)
{
    static struct compiler_cache cache;
    return strstr(path_name(program), "clang-cl") ? (struct compiler){0}
                                                  : compiler_identify(&cache, program);
}

/* Headers count, so that a precompiled one is made as its users are. Test compiles read stdin. */
static const char *first_source(const struct gcc_command *command)
{
    for (size_t i = 0; i < command->operands.count; i++) {
        const struct cc_operand *operand = &command->operands.items[i];
        if (operand->language->role != LANGUAGE_FOREIGN && strcmp(operand->path, "-") != 0)
            return operand->path;
    }
    return NULL;
}

/* Each of these would fail if the map came first. */
static bool takes_other_options(const struct gcc_command *command)
{
    const struct strings *words = &command->words[DIALECT_DRIVER];
    return command->scanned_compiler || strings_contain(words, "--driver-mode=cl") ||
           (words->count && text_starts_with(words->items[0], "-cc1"));
}

/* As the planner finds it, for free(); NULL if the command has no source to map. */
static char *find_root(const struct task *task)
{
    struct gcc_command command;
    struct plan plan = {0};
    char *root = NULL;
    gcc_parse(&command, task, &plan);
    const char *source = first_source(&command);
    if (source && !takes_other_options(&command)) {
        struct project_cache projects;
        project_cache_init(&projects);
        struct access_policy *policy = project_new_policy(&projects, task);
        root = gcc_project_root(&projects, policy, task, source);
        access_policy_free(policy);
        project_cache_free(&projects);
    }
    gcc_command_free(&command);
    plan_free(&plan);
    return root;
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
    struct compiler compiler = identify(program);
    if (compiler.family == COMPILER_UNKNOWN || !getcwd(cwd, sizeof cwd) || cwd[0] != '/')
        return argv;
    struct task task = {.cwd = cwd, .argv = strings_borrow(argv), .env = strings_borrow(environ)};
    char *root = find_root(&task);
    if (!root)
        return argv;
    setenv("SOURCE_DATE_EPOCH", "0", 0);
    /* Debug information would name a symlink, which the map misses. A stale value means nothing to
     * the compiler, but a key cannot tell it from a symlink. */
    if (compiler.has_file_prefix_map && getenv("PWD"))
        setenv("PWD", cwd, 1);
    char **command = compiler.has_file_prefix_map ? with_map(&task.argv, root) : argv;
    free(root);
    return command;
}
