#include "node/wrapper/reproducible.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/compiler/plan.h"
#include "toolchain/compiler/rustc.h"

/* By content: a name tells neither the version, nor which compiler a script would run. */
static struct compiler identify(const char *program)
{
    static struct compiler_cache cache;
    return strstr(path_name(program), "clang-cl") ? (struct compiler){0}
                                                  : compiler_identify(&cache, program);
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

/* The user's own maps come later, and so win. */
static char **with_rustc_maps(const struct task *task)
{
    static struct strings command;
    if (!command_source(task->argv.items))
        return task->argv.items;
    strings_free(&command);
    strings_add(&command, task->argv.items[0]);
    rustc_path_maps(task, &command);
    for (size_t i = 1; i < task->argv.count; i++)
        strings_add(&command, task->argv.items[i]);
    return command.items;
}

char **reproducible_apply(const char *program, char **argv)
{
    char cwd[LIMIT_PATH];
    struct compiler compiler = identify(program);
    if (compiler.family == COMPILER_UNKNOWN || !getcwd(cwd, sizeof cwd) || cwd[0] != '/')
        return argv;
    struct task task = {.cwd = cwd, .argv = strings_borrow(argv), .env = strings_borrow(environ)};
    if (compiler.family == COMPILER_RUSTC)
        return with_rustc_maps(&task);
    const struct compiler_ops *ops = compiler_ops_of(compiler.family);
    char *root = ops->root_to_map ? ops->root_to_map(&task) : NULL;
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
