/* What the preloaded library starts in place of each child of make or ninja, so that it may run
 * remotely under --all-recipes, or wait for a job slot here. */
#include "node/build/build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"
#include "node/wrapper/build_hooks.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/job_slot.h"
#include "node/wrapper/wrapper.h"
#include "toolchain/action/makeflags.h"
#include "toolchain/policy/shell_words.h"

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

/* make leaves a job server's pipe open only for $(MAKE) and for lines that start with '+'. A
 * fifo:PATH is offered to every line alike, so the preloaded library asks make for a pipe. */
static bool holds_job_server(void)
{
    char *server = makeflags_job_server(getenv("MAKEFLAGS"));
    long fd = server && !text_starts_with(server, "fifo:") ? strtol(server, NULL, 10) : -1;
    free(server);
    struct stat status;
    return fd > 2 && fd <= INT32_MAX && is_pipe((int)fd, &status);
}

static bool starts_wrappers(const char *word)
{
    const char *name = path_name(word);
    return name_is_compiler(name) || name_is_build_tool(name) ||
           word_is_in(name, "mesh ccache $MAKE ${MAKE} $CC ${CC} $CXX ${CXX}");
}

/* Any word counts, since `env`, `libtool` and their kin may come first; but not a message's. */
static bool command_starts_wrappers(char *const *words)
{
    if (word_is_in(words[0], "echo printf"))
        return false;
    while (*words && !starts_wrappers(*words))
        words++;
    return *words;
}

/* CMake and Meson also run generators; `cmake -E cmake_...` is the bookkeeping around a compile. */
static bool is_heavy(char *const *words)
{
    const char *name = path_name(words[0]);
    if (name_is_build_tool(name) && !name_runs_recipes(name))
        return !(words[1] && words[2] && !strcmp(words[1], "-E") &&
                 text_starts_with(words[2], "cmake_"));
    return !starts_wrappers(name) &&
           !word_is_in(name, "cd echo printf true set test mkdir mv rm touch");
}

static bool any_command(const char *script, bool (*matches)(char *const *words))
{
    bool found = false;
    char *copy = mem_copy_text(script);
    for (char *rest = copy; !found && rest;) {
        struct strings words = {0};
        shell_words_split(strsep(&rest, ";&|(`\n"), &words);
        found = words.count && matches(words.items);
        strings_free(&words);
    }
    free(copy);
    return found;
}

static bool line_starts_wrappers(char **argv)
{
    if (!strcmp(path_name(argv[0]), "echo"))
        return false;
    for (; *argv; argv++)
        if (any_command(*argv, command_starts_wrappers))
            return true;
    return false;
}

/* A line that only compiles should reach the mesh even while every core here is taken. */
static bool needs_slot(char **argv)
{
    bool is_script = program_is_named(argv[0], "sh bash") && argv[1] && argv[2] && !argv[3];
    if (is_script && argv[1][0] == '-' && text_ends_with(argv[1], "c"))
        return any_command(argv[2], is_heavy);
    return is_heavy(argv);
}

int recipe_line_main(char **argv)
{
    if (!argv[0] || !argv[1] || !argv[2]) {
        fputs("mesh: " ARGUMENT_RECIPE " is for `mesh build` to use\n", stderr);
        return 2;
    }
    const char *path = argv[1];
    char **command = argv + 2;
    struct program program;
    bool is_make = argv[0][0] != '\0', is_recipe = !is_make || !answers_make(argv[0]);
    bool may_run_remotely = is_make && is_recipe && getenv(ENV_BUILD_RECIPES) &&
                            !holds_job_server() && !line_starts_wrappers(command);
    if (may_run_remotely && !program_find(path, &program) && !program.was_behind_wrapper)
        return wrapper_run_generic(program.path, command, &(struct run_options){.is_recipe = true});
    if (is_recipe && getenv(ENV_BUILD_USE_JOB_SLOTS) && needs_slot(command))
        job_slot_acquire_for_recipe();
    /* The library took itself out for mesh's sake. */
    build_hooks_apply(path);
    return program_exec(path, command);
}
