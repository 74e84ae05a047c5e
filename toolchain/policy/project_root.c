#include "toolchain/policy/project_root.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/policy/realpath.h"

#define TRUSTED_MS 1000

enum project_mark {
    MARK_VERSIONED = 1,
    MARK_SUBMODULES = 2,
    MARK_BUILD_FILE = 4,
    MARK_GENERATED = 8,
    MARK_HOME = 16,
};

static const struct {
    const char *name;
    enum project_mark mark;
} markers[] = {
    {".git", MARK_VERSIONED},         {".hg", MARK_VERSIONED},
    {".svn", MARK_VERSIONED},         {".jj", MARK_VERSIONED},
    {".bzr", MARK_VERSIONED},         {".fslckout", MARK_VERSIONED},
    {".gitmodules", MARK_SUBMODULES}, {"Makefile", MARK_BUILD_FILE},
    {"makefile", MARK_BUILD_FILE},    {"GNUmakefile", MARK_BUILD_FILE},
    {"Makefile.am", MARK_BUILD_FILE}, {"CMakeLists.txt", MARK_BUILD_FILE},
    {"meson.build", MARK_BUILD_FILE}, {"build.ninja", MARK_BUILD_FILE},
    {"configure", MARK_BUILD_FILE},   {"configure.ac", MARK_BUILD_FILE},
    {"SConstruct", MARK_BUILD_FILE},  {"wscript", MARK_BUILD_FILE},
    {"BUILD.gn", MARK_BUILD_FILE},    {"MODULE.bazel", MARK_BUILD_FILE},
    {"Cargo.toml", MARK_BUILD_FILE},  {"setup.py", MARK_BUILD_FILE},
    {"CMakeFiles", MARK_GENERATED},   {"meson-private", MARK_GENERATED},
    {".bash_logout", MARK_HOME},      {".bash_history", MARK_HOME},
    {".zsh_history", MARK_HOME},      {".local/state/mesh", MARK_HOME},
};

void project_cache_init(struct project_cache *projects)
{
    const struct passwd *account = getpwuid(getuid());
    *projects =
        (struct project_cache){.account_home = account ? mem_copy_text(account->pw_dir) : NULL};
}

static void forget(struct project_cache *projects)
{
    hashmap_free(&projects->marks, free);
    hashmap_free(&projects->places, free);
}

void project_cache_free(struct project_cache *projects)
{
    forget(projects);
    free(projects->account_home);
}

/* Adds `dir`/`name`, resolved, unless the directory is not set. */
static void add_place(struct project_cache *projects, struct strings *list, const char *cwd,
                      const char *dir, const char *name)
{
    if (!dir || !*dir)
        return;
    char *base = path_join(cwd, dir), *path = path_join(base, name);
    char *real = hashmap_get(&projects->places, span_of_text(path));
    if (!real) {
        real = realpath_of(cwd, path);
        hashmap_put(&projects->places, span_of_text(path), real);
    }
    if (!strings_contain(list, real))
        strings_add(list, real);
    free(path);
    free(base);
}

/* Its settings can hold a registry's token too. */
static void add_cargo_secrets(struct project_cache *projects, struct access_policy *policy,
                              const struct task *task)
{
    static const char *const names[] = {"credentials", "credentials.toml", "config", "config.toml"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *in_home = path_join(".cargo", names[i]);
        add_place(projects, &policy->secrets, task->cwd, strings_value(&task->env, "CARGO_HOME"),
                  names[i]);
        add_place(projects, &policy->secrets, "/", getenv("CARGO_HOME"), names[i]);
        for (size_t home = 0; home < policy->homes.count; home++)
            add_place(projects, &policy->secrets, "/", policy->homes.items[home], in_home);
        free(in_home);
    }
}

static void add_secrets(struct project_cache *projects, struct access_policy *policy,
                        const struct task *task)
{
    static const struct {
        const char *variable, *name;
    } states[] = {{"MESH_HOME", "."}, {"XDG_STATE_HOME", "mesh"}, {"XDG_RUNTIME_DIR", "mesh"}};
    struct strings *secrets = &policy->secrets;
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        const char *variable = states[i].variable, *name = states[i].name;
        add_place(projects, secrets, task->cwd, strings_value(&task->env, variable), name);
        add_place(projects, secrets, "/", getenv(variable), name);
    }
    /* Any of these may be a symlink to a directory with a plain name. */
    static const char *const in_homes[] = {".local/state/mesh", ".ssh", ".gnupg"};
    for (size_t i = 0; i < policy->homes.count; i++)
        for (size_t name = 0; name < COUNT_OF(in_homes); name++)
            add_place(projects, secrets, "/", policy->homes.items[i], in_homes[name]);
    add_cargo_secrets(projects, policy, task);
    char own[LIMIT_NAME];
    text_format(own, sizeof own, "mesh-%u", (unsigned)geteuid());
    add_place(projects, secrets, "/", "/var/tmp", own);
    strings_add(secrets, "/etc/mesh");
    strings_add(secrets, "/var/lib/mesh");
}

static unsigned read_marks(const char *dir)
{
    unsigned marks = 0;
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        char *path = path_join(dir, markers[i].name);
        if (!(marks & markers[i].mark) && !access(path, F_OK))
            marks |= markers[i].mark;
        free(path);
    }
    return marks;
}

static unsigned marks_of(struct project_cache *projects, const char *dir)
{
    unsigned *marks = hashmap_get(&projects->marks, span_of_text(dir));
    if (marks)
        return *marks;
    marks = mem_new(sizeof *marks);
    *marks = read_marks(dir);
    hashmap_put(&projects->marks, span_of_text(dir), marks);
    return *marks;
}

static void climb(char *dir)
{
    char *slash = strrchr(dir, '/');
    slash[slash == dir] = '\0';
}

/* Every candidate is `dir` cut short, so a length names it; 0 means none. */
static size_t root_length(struct project_cache *projects, const struct access_policy *policy,
                          const char *cwd, const char *dir)
{
    size_t versioned = 0, built = 0, common = 0;
    char *above = mem_copy_text(dir);
    for (; !access_is_broad(policy, above); climb(above)) {
        unsigned marks = marks_of(projects, above);
        if ((marks & MARK_VERSIONED) && (!versioned || (marks & MARK_SUBMODULES)))
            versioned = strlen(above);
        if (marks & MARK_BUILD_FILE)
            built = strlen(above);
        if (!common && path_is_within(cwd, above))
            common = strlen(above);
    }
    free(above);
    if (versioned)
        return versioned;
    return built ? built : common;
}

/* A container may have the user's home mounted under any name. */
static void add_mounted_homes(struct project_cache *projects, struct access_policy *policy,
                              const char *cwd)
{
    char *dir = mem_copy_text(cwd);
    for (; dir[0] && dir[1]; climb(dir))
        if (marks_of(projects, dir) & MARK_HOME)
            add_place(projects, &policy->homes, "/", dir, ".");
    free(dir);
}

struct access_policy *project_new_policy(struct project_cache *projects, const struct task *task)
{
    uint64_t now = clock_ms();
    if (now >= projects->fresh_until_ms) {
        forget(projects);
        projects->fresh_until_ms = now + TRUSTED_MS;
    }
    struct access_policy *policy = mem_new(sizeof *policy);
    add_place(projects, &policy->homes, task->cwd, strings_value(&task->env, "HOME"), ".");
    add_place(projects, &policy->homes, "/", getenv("HOME"), ".");
    add_place(projects, &policy->homes, "/", projects->account_home, ".");
    if (getenv("MESH_SOCKET"))
        add_mounted_homes(projects, policy, task->cwd);
    add_secrets(projects, policy, task);
    return policy;
}

char *project_root(struct project_cache *projects, const struct access_policy *policy,
                   const struct task *task, const char *dir)
{
    const char *chosen = strings_value(&task->env, "MESH_ROOT");
    if (chosen && *chosen) {
        char *root = realpath_of(task->cwd, chosen);
        if (!access_is_broad(policy, root))
            return root;
        free(root);
    }
    size_t length = root_length(projects, policy, task->cwd, dir);
    return length ? mem_copy_bytes(dir, length) : NULL;
}

char *project_nearest(const struct access_policy *policy, const char *path)
{
    unsigned wanted =
        MARK_VERSIONED | (policy->other_projects == OTHER_PROJECTS_ALL ? MARK_BUILD_FILE : 0);
    char *dir = path_parent(path);
    for (; !access_is_broad(policy, dir); climb(dir))
        if (read_marks(dir) & wanted)
            return dir;
    free(dir);
    return NULL;
}

enum other_projects project_may_include(struct project_cache *projects, const char *root,
                                        const char *cwd)
{
    if (marks_of(projects, cwd) & MARK_GENERATED)
        return OTHER_PROJECTS_ALL;
    return marks_of(projects, root) & MARK_VERSIONED ? OTHER_PROJECTS_NONE
                                                     : OTHER_PROJECTS_VERSIONED;
}
