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

enum mark {
    MARK_VERSIONED = 1,
    MARK_SUBMODULES = 2,
    MARK_BUILD_FILE = 4,
};

static const struct {
    const char *name;
    enum mark mark;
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
};

void survey_init(struct survey *survey)
{
    const struct passwd *account = getpwuid(getuid());
    *survey = (struct survey){.account_home = account ? mem_copy_text(account->pw_dir) : NULL};
}

static void forget(struct survey *survey)
{
    table_free(&survey->marks, free);
    table_free(&survey->places, free);
}

void survey_free(struct survey *survey)
{
    forget(survey);
    free(survey->account_home);
}

/* Adds `directory`/`name`, resolved, unless the directory is not set. */
static void add_place(struct survey *survey, struct strings *list, const char *cwd, const char *dir,
                      const char *name)
{
    if (!dir || !*dir)
        return;
    char *base = path_join(cwd, dir), *path = path_join(base, name);
    char *real = table_get(&survey->places, span_of_text(path));
    if (!real) {
        real = resolve_path(cwd, path);
        table_put(&survey->places, span_of_text(path), real);
    }
    if (!strings_contain(list, real))
        strings_add(list, real);
    free(path);
    free(base);
}

static void add_secrets(struct survey *survey, struct scope *scope, const struct task *task)
{
    static const struct {
        const char *variable, *name;
    } states[] = {{"MESH_HOME", "."}, {"XDG_STATE_HOME", "mesh"}, {"XDG_RUNTIME_DIR", "mesh"}};
    struct strings *secrets = &scope->secrets;
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        const char *variable = states[i].variable, *name = states[i].name;
        add_place(survey, secrets, task->cwd, strings_value(&task->env, variable), name);
        add_place(survey, secrets, "/", getenv(variable), name);
    }
    /* Any of these may be a link to a directory with a plain name. */
    static const char *const in_homes[] = {".local/state/mesh", ".ssh", ".gnupg"};
    for (size_t i = 0; i < scope->homes.count; i++)
        for (size_t name = 0; name < COUNT_OF(in_homes); name++)
            add_place(survey, secrets, "/", scope->homes.items[i], in_homes[name]);
    char own[LIMIT_NAME];
    text_format(own, sizeof own, "mesh-%u", (unsigned)geteuid());
    add_place(survey, secrets, "/", "/var/tmp", own);
    strings_add(secrets, "/etc/mesh");
    strings_add(secrets, "/var/lib/mesh");
}

struct scope *survey_new_scope(struct survey *survey, const struct task *task)
{
    uint64_t now = clock_ms();
    if (now >= survey->fresh_until_ms) {
        forget(survey);
        survey->fresh_until_ms = now + TRUSTED_MS;
    }
    struct scope *scope = mem_new(sizeof *scope);
    add_place(survey, &scope->homes, task->cwd, strings_value(&task->env, "HOME"), ".");
    add_place(survey, &scope->homes, "/", getenv("HOME"), ".");
    add_place(survey, &scope->homes, "/", survey->account_home, ".");
    add_secrets(survey, scope, task);
    return scope;
}

static unsigned marks_of(struct survey *survey, const char *dir)
{
    unsigned *marks = table_get(&survey->marks, span_of_text(dir));
    if (marks)
        return *marks;
    marks = mem_new(sizeof *marks);
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        char *path = path_join(dir, markers[i].name);
        if (!(*marks & markers[i].mark) && !access(path, F_OK))
            *marks |= markers[i].mark;
        free(path);
    }
    table_put(&survey->marks, span_of_text(dir), marks);
    return *marks;
}

static void climb(char *dir)
{
    char *slash = strrchr(dir, '/');
    slash[slash == dir] = '\0';
}

/* Every candidate is `directory` cut short, so a length names it; 0 means none. */
static size_t root_length(struct survey *survey, const struct scope *scope, const char *cwd,
                          const char *dir)
{
    size_t versioned = 0, built = 0, common = 0;
    char *above = mem_copy_text(dir);
    for (; !scope_is_broad(scope, above); climb(above)) {
        unsigned marks = marks_of(survey, above);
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

char *survey_project(struct survey *survey, const struct scope *scope, const struct task *task,
                     const char *dir)
{
    const char *chosen = strings_value(&task->env, "MESH_ROOT");
    if (chosen && *chosen) {
        char *root = resolve_path(task->cwd, chosen);
        if (!scope_is_broad(scope, root))
            return root;
        free(root);
    }
    size_t length = root_length(survey, scope, task->cwd, dir);
    return length ? mem_copy_bytes(dir, length) : NULL;
}
