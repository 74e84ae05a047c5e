/* The library that `mesh build` preloads into build tools. Links on PATH miss a compiler that is
 * called by its path, as CMake's build folders do; this starts the wrapper in its place. The
 * project's files are not touched and the tool sees the same commands, so nothing is rebuilt.
 * With --all-recipes it does the same for the other children of GNU make.
 *
 * These functions run after vfork: they never allocate. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "node/build/reach.h"
#include "node/wrapper/environment.h"
#include "node/wrapper/names.h"

#define EXPORTED __attribute__((visibility("default")))
#define PRELOAD_PREFIX "LD_PRELOAD="
/* Lists are copied on the stack; a command with a longer one is started as it is. */
#define MOST_ITEMS 16384

typedef int exec_function(const char *, char *const[], char *const[]);
typedef __typeof__(posix_spawn) spawn_function;

/* One call to be made: `exec`, or else `spawn` with the fields after it. */
struct launch {
    exec_function *exec;
    spawn_function *spawn;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static exec_function *real_execve, *real_execvpe;
static spawn_function *real_spawn, *real_spawnp;
static char wrapper[PATH_MAX], library[PATH_MAX], links[PATH_MAX];
/* The inode of stdout, if this is a make whose recipes are tasks; else empty. */
static char stdout_of_make[24];

static void remember(const char *variable, char out[PATH_MAX])
{
    const char *value = getenv(variable);
    if (value && strlen(value) < PATH_MAX)
        memcpy(out, value, strlen(value) + 1);
}

static void notice_make(void)
{
    const char *name = program_invocation_short_name;
    struct stat status;
    if (getenv(ENV_BUILD_RECIPES) && name_is_among(name, strlen(name), "make gmake") &&
        !fstat(STDOUT_FILENO, &status))
        snprintf(stdout_of_make, sizeof stdout_of_make, "%ju", (uintmax_t)status.st_ino);
}

/* Also called on use, since another library's constructor may start a program before ours runs. */
__attribute__((constructor)) static void set_up(void)
{
    if (real_execve)
        return;
    remember(ENV_BUILD_WRAPPER, wrapper);
    remember(ENV_BUILD_PRELOAD, library);
    remember(ENV_BUILD_LINKS, links);
    notice_make();
    real_spawn = (spawn_function *)dlsym(RTLD_NEXT, "posix_spawn");
    real_spawnp = (spawn_function *)dlsym(RTLD_NEXT, "posix_spawnp");
    real_execvpe = (exec_function *)dlsym(RTLD_NEXT, "execvpe");
    real_execve = (exec_function *)dlsym(RTLD_NEXT, "execve");
}

static size_t count_items(char *const list[])
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static int call(const struct launch *launch, const char *path, char *const argv[],
                char *const env[])
{
    if (launch->spawn)
        return launch->spawn(launch->pid, path, launch->actions, launch->attributes, argv, env);
    if (launch->exec)
        return launch->exec(path, argv, env);
    errno = ENOSYS;
    return -1;
}

static int call_without_library(const struct launch *launch, const char *path, char *const argv[],
                                char *const env[])
{
    size_t count = count_items(env), at = 0, prefix = strlen(PRELOAD_PREFIX);
    while (at < count && strncmp(env[at], PRELOAD_PREFIX, prefix) != 0)
        at++;
    if (at == count || count > MOST_ITEMS || strlen(env[at]) > MOST_ITEMS)
        return call(launch, path, argv, env);

    char *copy[count + 1], rest[strlen(env[at]) + 1];
    memcpy(copy, env, sizeof copy);
    memcpy(rest, PRELOAD_PREFIX, sizeof PRELOAD_PREFIX);
    if (environment_list_without(env[at] + prefix, library, rest + prefix))
        copy[at] = rest;
    else
        memmove(copy + at, copy + at + 1, (count - at) * sizeof *copy);
    return call(launch, path, argv, copy);
}

static bool is_link_of_ours(const char *path, const char *name)
{
    size_t length = strlen(links);
    return name == path + length + 1 && !strncmp(path, links, length);
}

static bool wants_wrapper(const char *path, char *const argv[])
{
    const char *slash = strrchr(path, '/');
    if (!slash || !argv || !argv[0])
        return false;
    /* ccache too: it would take our link for the compiler, and miss an upgrade of the real one. */
    const char *name = slash + 1, *typed_slash = strrchr(argv[0], '/');
    if ((!name_is_compiler(name) && strcmp(name, "ccache") != 0) || is_link_of_ours(path, name))
        return false;
    /* A driver takes its mode from argv[0], and a shell that tries each folder needs its ENOENT. */
    struct stat status;
    return !strcmp(name, typed_slash ? typed_slash + 1 : argv[0]) && !stat(path, &status) &&
           S_ISREG(status.st_mode) && !access(path, X_OK) && !access(wrapper, X_OK);
}

/* make has its own words for a program that is missing, and starts itself anew by exec. */
static bool may_be_recipe(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    struct stat status;
    return stdout_of_make[0] && !name_is_build_tool(name) && !name_is_compiler(name) &&
           (!slash || (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))) &&
           !access(wrapper, X_OK);
}

static int start(const struct launch *launch, const char *path, char *const argv[],
                 char *const env[])
{
    size_t count = count_items(argv);
    if (count <= MOST_ITEMS && wants_wrapper(path, argv)) {
        char *wrapped[count + 2];
        wrapped[0] = "mesh";
        wrapped[1] = (char *)path;
        memcpy(wrapped + 2, argv + 1, count * sizeof *argv);
        return call_without_library(launch, wrapper, wrapped, env);
    }
    if (count && count <= MOST_ITEMS && may_be_recipe(path)) {
        char *wrapped[count + 5];
        wrapped[0] = "mesh";
        wrapped[1] = ARGUMENT_RECIPE;
        wrapped[2] = stdout_of_make;
        wrapped[3] = (char *)path;
        memcpy(wrapped + 4, argv, (count + 1) * sizeof *argv);
        return call_without_library(launch, wrapper, wrapped, env);
    }
    if (reach_includes(path))
        return call(launch, path, argv, env);
    return call_without_library(launch, path, argv, env);
}

EXPORTED int execve(const char *path, char *const argv[], char *const env[])
{
    set_up();
    return start(&(struct launch){.exec = real_execve}, path, argv, env);
}

EXPORTED int execv(const char *path, char *const argv[])
{
    set_up();
    return start(&(struct launch){.exec = real_execve}, path, argv, environ);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const env[])
{
    set_up();
    return start(&(struct launch){.exec = real_execvpe}, file, argv, env);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
    set_up();
    return start(&(struct launch){.exec = real_execvpe}, file, argv, environ);
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[], char *const env[])
{
    set_up();
    return start(&(struct launch){NULL, real_spawn, pid, actions, attributes}, path, argv, env);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[],
                          char *const env[])
{
    set_up();
    return start(&(struct launch){NULL, real_spawnp, pid, actions, attributes}, file, argv, env);
}
