/* The library that `mesh build` preloads. It starts the wrapper in place of a compiler, so the
 * build keeps its own PATH and sees its own commands, and it gives every other program the hook
 * that suits it. Where recipes run remotely or take job slots, it also sends mesh the other
 * children of make and ninja, and the tests of ctest and Meson.
 *
 * These functions run after vfork: they never allocate. */
#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "node/preload/build_variables.h"
#include "node/preload/environment.h"
#include "node/preload/preload_filter.h"
#include "node/preload/program_names.h"

#define EXPORTED __attribute__((visibility("default")))
#define PRELOAD_PREFIX "LD_PRELOAD="
#define PATH_PREFIX "PATH="
#define PIPE_STYLE "--jobserver-style=pipe"
/* Lists are copied on the stack; a command with a longer one is started as it is. */
#define MOST_ITEMS 16384

typedef int exec_function(const char *, char *const[], char *const[]);
typedef __typeof__(posix_spawn) spawn_function;

/* One call to be made: an exec, or a spawn with the three fields after that. */
struct exec_call {
    bool searches_path, is_spawn;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    sigset_t callers_mask;
};

static exec_function *real_execve, *real_execvpe;
static spawn_function *real_spawn, *real_spawnp;
static char wrapper[PATH_MAX], library[PATH_MAX], symlinks[PATH_MAX];
static bool sends_recipes;
/* See ARGUMENT_RECIPE. */
static char parent[24];

static void remember(const char *variable, char out[PATH_MAX])
{
    const char *value = getenv(variable);
    if (value && strlen(value) < PATH_MAX)
        memcpy(out, value, strlen(value) + 1);
}

/* Only a pipe shows which lines are recursive: see recipe_line.c. A make before 4.4 passes over an
 * option here that it does not know, and the user's own come later and win. */
static void ask_for_job_server_pipe(void)
{
    const char *flags = getenv("GNUMAKEFLAGS");
    flags = flags ? flags : "";
    if (strstr(flags, PIPE_STYLE) || strlen(flags) > MOST_ITEMS)
        return;
    /* A first word of letters, as in "ks", needs no dash only while it is first. */
    bool lacks_dash = isalpha((unsigned char)flags[0]) && flags[strcspn(flags, " =")] != '=';
    char all[sizeof PIPE_STYLE + 2 + strlen(flags)];
    stpcpy(stpcpy(all, lacks_dash ? PIPE_STYLE " -" : PIPE_STYLE " "), flags);
    setenv("GNUMAKEFLAGS", all, 1);
}

/* NULL unless this process runs tests. Meson is a script, and the kernel puts the arguments one
 * after another, before the variables. */
static const char *test_runner(void)
{
    const char *script = strchr(program_invocation_name, '\0') + 1;
    if (word_is_in(program_invocation_short_name, "ctest ctest3"))
        return "ctest";
    if (!word_is_in(program_invocation_short_name, "python*"))
        return NULL;
    if (script[0] == '-') /* an option of its #! line */
        script = strchr(script, '\0') + 1;
    return program_is_named(script, "meson meson.py") && !strcmp(strchr(script, '\0') + 1, "test")
               ? "meson"
               : NULL;
}

static void notice_build_tool(void)
{
    const char *name = program_invocation_short_name;
    bool is_make = word_is_in(name, "make gmake");
    const char *runner = getenv(ENV_BUILD_RECIPES) ? test_runner() : NULL;
    if (!runner && !name_runs_recipes(name))
        return;
    sends_recipes = getenv(ENV_BUILD_USE_JOB_SLOTS) || getenv(ENV_BUILD_RECIPES);
    if (runner)
        snprintf(parent, sizeof parent, "%s", runner);
    if (is_make && getenv(ENV_BUILD_RECIPES))
        ask_for_job_server_pipe();
    struct stat status;
    if (is_make && !fstat(STDOUT_FILENO, &status))
        snprintf(parent, sizeof parent, "%ju", (uintmax_t)status.st_ino);
    /* The recipe that started this tool only waits, and its slot is needed for the tool's own. */
    const char *slot = getenv(ENV_BUILD_JOB_SLOT);
    if (slot) {
        unlink(slot);
        unsetenv(ENV_BUILD_JOB_SLOT);
    }
}

/* Also called on use, since another library's constructor may start a program before ours runs. */
__attribute__((constructor)) static void set_up(void)
{
    if (real_execve)
        return;
    int error = errno;
    remember(ENV_BUILD_WRAPPER, wrapper);
    remember(ENV_BUILD_PRELOAD, library);
    remember(ENV_BUILD_SYMLINKS, symlinks);
    notice_build_tool();
    build_variables_take(library);
    real_spawn = (spawn_function *)dlsym(RTLD_NEXT, "posix_spawn");
    real_spawnp = (spawn_function *)dlsym(RTLD_NEXT, "posix_spawnp");
    real_execvpe = (exec_function *)dlsym(RTLD_NEXT, "execvpe");
    real_execve = (exec_function *)dlsym(RTLD_NEXT, "execve");
    errno = error;
}

static size_t count_items(char *const list[])
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static const char *value_in(char *const env[], const char *prefix)
{
    for (; env && *env; env++)
        if (!strncmp(*env, prefix, strlen(prefix)))
            return *env + strlen(prefix);
    return NULL;
}

/* Replaces the variable in place, so that the order stays. A NULL `entry` removes it. */
static void put_variable(char **env, const char *prefix, char *entry)
{
    while (*env && strncmp(*env, prefix, strlen(prefix)) != 0)
        env++;
    if (!*env)
        env[1] = NULL;
    if (entry)
        *env = entry;
    else if (*env)
        memmove(env, env + 1, count_items(env) * sizeof *env);
}

/* A Ctrl-C that comes while the program is being judged would have reached the program. The
 * caller's handler must not have it: dash's drops it between vfork and exec. */
static void defer_interrupt(struct exec_call *launch)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGINT);
    sigprocmask(SIG_BLOCK, &only, &launch->callers_mask);
}

static void deliver_interrupt(const struct exec_call *launch)
{
    sigset_t pending;
    struct sigaction action;
    if (!sigismember(&launch->callers_mask, SIGINT) && !sigpending(&pending) &&
        sigismember(&pending, SIGINT) && !sigaction(SIGINT, NULL, &action) &&
        action.sa_handler != SIG_IGN)
        signal(SIGINT, SIG_DFL);
    sigprocmask(SIG_SETMASK, &launch->callers_mask, NULL);
}

static int call(const struct exec_call *launch, const char *path, char *const argv[],
                char *const env[])
{
    spawn_function *spawn = launch->searches_path ? real_spawnp : real_spawn;
    exec_function *exec = launch->searches_path ? real_execvpe : real_execve;
    if (launch->is_spawn && spawn)
        return spawn(launch->pid, path, launch->actions, launch->attributes, argv, env);
    if (launch->is_spawn)
        return ENOSYS;
    deliver_interrupt(launch);
    if (exec)
        return exec(path, argv, env);
    errno = ENOSYS;
    return -1;
}

static int call_with_hook(const struct exec_call *launch, const char *path, char *const argv[],
                          char *const env[], enum hook_kind hook)
{
    const char *preloaded = value_in(env, PRELOAD_PREFIX);
    const char *dirs = hook == HOOK_SYMLINKS && symlinks[0] ? value_in(env, PATH_PREFIX) : NULL;
    size_t count = count_items(env), preloaded_size = preloaded ? strlen(preloaded) : 0;
    size_t dirs_size = dirs ? strlen(symlinks) + 1 + strlen(dirs) : 0;
    if (!count || count > MOST_ITEMS || preloaded_size + dirs_size > MOST_ITEMS)
        return call(launch, path, argv, env);

    char *copy[count + 2], new_path[sizeof PATH_PREFIX + dirs_size];
    char new_preload[sizeof PRELOAD_PREFIX + preloaded_size + 1 + strlen(library)];
    memcpy(copy, env, (count + 1) * sizeof *copy);
    char *list = stpcpy(new_preload, PRELOAD_PREFIX);
    bool has_others = environment_list_without(preloaded, PRELOAD_SEPARATORS, library, list);
    /* Last, since a sanitizer's runtime insists on being first. */
    if (hook == HOOK_LIBRARY)
        stpcpy(stpcpy(list + strlen(list), has_others ? ":" : ""), library);
    put_variable(copy, PRELOAD_PREFIX, has_others || hook == HOOK_LIBRARY ? new_preload : NULL);
    if (dirs) {
        stpcpy(stpcpy(stpcpy(stpcpy(new_path, PATH_PREFIX), symlinks), ":"), dirs);
        put_variable(copy, PATH_PREFIX, new_path);
    }
    return call(launch, path, argv, copy);
}

/* Not for a user or under a root that cannot see the library, where the loader would complain. */
static bool can_load_library(void)
{
    return getuid() == geteuid() && !access(library, R_OK);
}

/* Puts mesh's variables back if the build has cleared them. */
static int call_in_build(const struct exec_call *launch, const char *path, char *const argv[],
                         char *const env[], enum hook_kind hook)
{
    size_t count = count_items(env);
    if (hook == HOOK_NONE || count > MOST_ITEMS || value_in(env, ENV_BUILD_PRELOAD "="))
        return call_with_hook(launch, path, argv, env, hook);
    struct build_variables missing;
    build_variables_missing(env, &missing);
    char *all[count + missing.count + 1];
    for (size_t i = 0; i < count + missing.count; i++)
        all[i] = i < count ? env[i] : missing.entries[i - count];
    all[count + missing.count] = NULL;
    return call_with_hook(launch, path, argv, all, hook);
}

static bool is_program(const char *path)
{
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

/* What execvp would run for `name` in that environment. */
static bool search(const char *name, char *const env[], char out[PATH_MAX])
{
    const char *dir = value_in(env, PATH_PREFIX);
    for (dir = dir ? dir : DEFAULT_SEARCH_PATH;; dir++) {
        int length = (int)strcspn(dir, ":");
        int size =
            snprintf(out, PATH_MAX, "%.*s/%s", length ? length : 1, length ? dir : ".", name);
        if (size < PATH_MAX && is_program(out))
            return true;
        dir += length;
        if (!*dir)
            return false;
    }
}

static bool is_compiler(const char *path, char *const argv[])
{
    const char *name = basename(path);
    /* ccache too, so that it hands its misses to the wrapper. A driver takes its mode from argv[0],
     * which the wrapper could not keep if it differed. */
    return name != path && (name_is_compiler(name) || !strcmp(name, "ccache")) &&
           !strcmp(name, basename(argv[0]));
}

/* make starts itself anew by exec. */
static bool is_recipe(const char *path)
{
    const char *slash = strrchr(path, '/');
    /* cargo's other children are the programs of `cargo run` and `cargo test`. */
    if (!strcmp(program_invocation_short_name, "cargo"))
        return sends_recipes && slash && word_is_in(slash + 1, "build-script-* rustdoc");
    return sends_recipes && slash && !name_runs_recipes(slash + 1) && !name_is_compiler(slash + 1);
}

static int call_wrapper(const struct exec_call *launch, const char *path, char *const argv[],
                        char *const env[])
{
    char found[PATH_MAX];
    size_t count = count_items(argv);
    char *wrapped[count + 5], **next = wrapped;
    *next++ = WRAPPER_FROM_HOOK;
    if (is_compiler(path, argv)) {
        /* A driver names itself in its messages as it was typed. */
        bool leads_there =
            !strchr(argv[0], '/') && search(argv[0], env, found) && !strcmp(found, path);
        *next++ = leads_there ? argv[0] : (char *)path;
    } else {
        next = mempcpy(next, (char *[]){ARGUMENT_RECIPE, parent, (char *)path, argv[0]},
                       4 * sizeof *next);
    }
    memcpy(next, argv + 1, count * sizeof *argv);
    return call_in_build(launch, wrapper, wrapped, env, HOOK_VARIABLES);
}

static enum hook_kind choose_hook(const char *path, char *const env[])
{
    const char *named = value_in(env, ENV_BUILD_PRELOAD "=");
    if ((named && strcmp(named, library) != 0) || !can_load_library())
        return HOOK_NONE;
    enum hook_kind hook = preload_filter_choose(path);
    /* Only the library can hide mesh from a program whose environment was cleared. */
    return hook == HOOK_SYMLINKS && !named && !program_is_named(path, "go") ? HOOK_NONE : hook;
}

static int start(struct exec_call *launch, const char *file, char *const argv[], char *const env[])
{
    char found[PATH_MAX];
    set_up();
    if (!launch->is_spawn)
        defer_interrupt(launch);
    bool was_searched = launch->searches_path && !strchr(file, '/') && search(file, environ, found);
    const char *path = was_searched ? found : file;
    size_t count = count_items(argv);
    /* The caller has its own words for a program that is missing, or tries the next directory. */
    if (count && count <= MOST_ITEMS && (is_compiler(path, argv) || is_recipe(path)) &&
        is_program(path) && !access(wrapper, X_OK))
        return call_wrapper(launch, path, argv, env);
    return call_in_build(launch, file, argv, env, choose_hook(path, env));
}

EXPORTED int execve(const char *path, char *const argv[], char *const env[])
{
    return start(&(struct exec_call){0}, path, argv, env);
}

EXPORTED int execv(const char *path, char *const argv[])
{
    return start(&(struct exec_call){0}, path, argv, environ);
}

EXPORTED int execvpe(const char *file, char *const argv[], char *const env[])
{
    return start(&(struct exec_call){.searches_path = true}, file, argv, env);
}

EXPORTED int execvp(const char *file, char *const argv[])
{
    return start(&(struct exec_call){.searches_path = true}, file, argv, environ);
}

/* With `has_env`, the environment follows the NULL that ends the arguments. */
static int start_listed(struct exec_call *launch, const char *file, const char *first, va_list rest,
                        bool has_env)
{
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char *argv[count + 1];
    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    return start(launch, file, argv, has_env ? va_arg(rest, char **) : environ);
}

EXPORTED int execl(const char *path, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int status = start_listed(&(struct exec_call){0}, path, first, rest, false);
    va_end(rest);
    return status;
}

EXPORTED int execle(const char *path, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int status = start_listed(&(struct exec_call){0}, path, first, rest, true);
    va_end(rest);
    return status;
}

EXPORTED int execlp(const char *file, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int status = start_listed(&(struct exec_call){.searches_path = true}, file, first, rest, false);
    va_end(rest);
    return status;
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[], char *const env[])
{
    struct exec_call launch = {
        .is_spawn = true, .pid = pid, .actions = actions, .attributes = attributes};
    return start(&launch, path, argv, env);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[],
                          char *const env[])
{
    struct exec_call launch = {.searches_path = true,
                               .is_spawn = true,
                               .pid = pid,
                               .actions = actions,
                               .attributes = attributes};
    return start(&launch, file, argv, env);
}
