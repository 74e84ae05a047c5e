#include "node/build/recipe_line.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "node/build/reach.h"
#include "node/wrapper/environment.h"
#include "node/wrapper/names.h"
#include "node/wrapper/program.h"
#include "node/wrapper/run.h"
#include "toolchain/command/mentions.h"

static bool is_pipe(int fd, struct stat *status)
{
    return !fstat(fd, status) && S_ISFIFO(status->st_mode);
}

/* $(shell ...) writes to a pipe of its own; a recipe to make's stdout or, with -O, to a file. */
static bool answers_make(const char *stdout_of_make)
{
    struct stat status;
    return is_pipe(1, &status) && status.st_ino != strtoull(stdout_of_make, NULL, 10);
}

/* make leaves its job server open only for $(MAKE) and for lines that start with '+'. */
static bool holds_job_server(void)
{
    const char *flags = getenv("MAKEFLAGS"), *option = flags ? strstr(flags, "--jobserver-") : NULL;
    const char *value = option ? strchr(option, '=') : NULL;
    long fd = value ? strtol(value + 1, NULL, 10) : 0;
    struct stat status;
    return fd > 2 && fd <= INT32_MAX && is_pipe((int)fd, &status);
}

static bool starts_wrappers(const char *word)
{
    const char *name = path_name(word);
    return name_is_compiler(name) || name_is_build_tool(name) ||
           name_is_among(name, strlen(name), "mesh ccache $MAKE ${MAKE} $CC ${CC} $CXX ${CXX}");
}

/* Any word counts, since `env`, `libtool` and their kin may come first; but not a message's. */
static bool command_starts_wrappers(const char *command)
{
    struct strings words = {0};
    bool found = false;
    mentions_split(command, &words);
    bool is_message =
        words.count && name_is_among(words.items[0], strlen(words.items[0]), "echo printf");
    for (size_t i = 0; !is_message && !found && i < words.count; i++)
        found = starts_wrappers(words.items[i]);
    strings_free(&words);
    return found;
}

static bool line_starts_wrappers(char **argv)
{
    bool found = false;
    if (!strcmp(path_name(argv[0]), "echo"))
        return false;
    for (; !found && *argv; argv++) {
        char *copy = mem_copy_text(*argv);
        for (char *rest = copy; !found && rest;)
            found = command_starts_wrappers(strsep(&rest, ";&|(`\n"));
        free(copy);
    }
    return found;
}

/* The library took itself out for mesh's sake. */
static int run_as_make_would(const char *path, char **argv)
{
    const char *library = getenv(ENV_BUILD_PRELOAD), *others = getenv("LD_PRELOAD");
    if (library && reach_includes(path)) {
        char *list = others ? mem_format("%s:%s", others, library) : mem_copy_text(library);
        setenv("LD_PRELOAD", list, 1);
        free(list);
    }
    return program_exec(path, argv);
}

int recipe_line_main(char **argv)
{
    if (!argv[0] || !argv[1] || !argv[2]) {
        fputs("mesh: " ARGUMENT_RECIPE " is for `mesh build --all-recipes` to use\n", stderr);
        return 2;
    }
    const char *path = argv[1];
    char **command = argv + 2;
    struct program program;
    if (answers_make(argv[0]) || holds_job_server() || line_starts_wrappers(command) ||
        program_find(path, &program) || program.was_behind_link)
        return run_as_make_would(path, command);
    return run_anywhere(program.path, command, &(struct wishes){.is_recipe = true});
}
