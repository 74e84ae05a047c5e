/* What the preloaded library starts in place of each child of make, ninja or a test runner, so that
 * it may run remotely under --all-recipes, or wait for a job slot here. */
#include "node/build/build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "node/build/test_timeout.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"
#include "node/wrapper/build_hooks.h"
#include "node/wrapper/driver.h"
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

/* ninja gives a command /dev/null and a pipe, unless it is in the console pool, whose output is
 * meant to be watched. */
static bool has_console(void)
{
    struct stat input, null, output;
    return fstat(0, &input) || stat("/dev/null", &null) || !file_is_same(&input, &null) ||
           !is_pipe(1, &output);
}

/* CMake and Meson as the tools that custom commands are written with, and not as build tools. */
static bool is_utility(char *const *words)
{
    if (!words[1] || !words[2])
        return false;
    if (program_is_named(words[0], "meson"))
        return !strcmp(words[1], "--internal") && !strcmp(words[2], "exe");
    return program_is_named(words[0], "cmake") && !strcmp(words[1], "-E") &&
           (!word_is_in(words[2], "cmake_* __*") || !strcmp(words[2], "cmake_transform_depfile"));
}

/* Any word counts, since `env`, `libtool` and their kin may come first; but not a message's. */
static bool command_starts_wrappers(char *const *words)
{
    if (word_is_in(words[0], "echo printf"))
        return false;
    while (*words && (!starts_wrappers(*words) || is_utility(words)))
        words++;
    return *words;
}

/* Sending a library's objects takes longer than archiving them. */
static bool is_archiver(char *const *words)
{
    const char *name = path_name(words[0]);
    return !strcmp(name, "ar") || text_ends_with(name, "-ar") || strstr(name, "-ar-");
}

/* A compile by a program of another name, which is most likely a driver. */
static bool is_other_compile(char *const *words)
{
    return !starts_wrappers(words[0]) && driver_has_compile_arguments(words);
}

/* CMake and Meson also run generators; `cmake -E cmake_...` is the bookkeeping around a compile. */
static bool is_heavy(char *const *words)
{
    const char *name = path_name(words[0]);
    if (name_is_build_tool(name) && !name_runs_recipes(name))
        return !(words[1] && words[2] && !strcmp(words[1], "-E") &&
                 text_starts_with(words[2], "cmake_"));
    return !starts_wrappers(name) && !is_other_compile(words) &&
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
        if (!is_utility(argv) && any_command(*argv, command_starts_wrappers))
            return true;
    return false;
}

static bool line_has(char **argv, bool (*matches)(char *const *words))
{
    bool is_script = program_is_named(argv[0], "sh bash") && argv[1] && argv[2] && !argv[3];
    if (is_script && argv[1][0] == '-' && text_ends_with(argv[1], "c"))
        return any_command(argv[2], matches);
    return matches(argv);
}

/* A line that only compiles should reach the mesh even while every core here is taken. */
static void take_slot(char **argv)
{
    if (line_has(argv, is_heavy))
        job_slot_acquire_for_recipe();
    else if (line_has(argv, is_other_compile))
        job_slot_acquire_for_driver();
}

static bool recipe_may_run_remotely(bool is_make, char **argv)
{
    if (!getenv(ENV_BUILD_RECIPES) || line_starts_wrappers(argv))
        return false;
    if (is_make)
        return !holds_job_server();
    return !has_console() && !(argv[1] && argv[2] && any_command(argv[2], is_archiver));
}

/* Many tests are scripts for `cmake -P`. */
static bool test_may_run_remotely(char **argv)
{
    struct strings words = strings_borrow(argv);
    return (program_is_named(argv[0], "cmake") && strings_contain(&words, "-P")) ||
           !line_starts_wrappers(argv);
}

int recipe_line_main(char **argv)
{
    if (!argv[0] || !argv[1] || !argv[2]) {
        fputs("mesh: " ARGUMENT_RECIPE " is for `mesh build` to use\n", stderr);
        return 2;
    }
    const char *parent = argv[0], *path = argv[1];
    char **command = argv + 2;
    struct program program;
    struct run_options options = {.is_recipe = true};
    bool is_test = word_is_in(parent, "ctest meson"), is_make = parent[0] && !is_test;
    bool is_recipe = !is_test && (!is_make || !answers_make(parent));
    if (is_test && test_may_run_remotely(command))
        options.timeout_ms = test_timeout_find(parent, getppid(), command);
    bool may_run_remotely =
        options.timeout_ms || (is_recipe && recipe_may_run_remotely(is_make, command));
    if (may_run_remotely && !program_find(path, &program) && !program.was_behind_wrapper)
        return wrapper_run_generic(program.path, command, &options);
    if (is_recipe && getenv(ENV_BUILD_USE_JOB_SLOTS))
        take_slot(command);
    /* The library took itself out for mesh's sake. */
    build_hooks_apply(path);
    return program_exec(path, command);
}
