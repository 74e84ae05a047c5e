#include "toolchain/policy/access_policy.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hashmap.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/compiler/side_files.h"
#include "toolchain/policy/access_rules.h"
#include "toolchain/policy/language.h"

static const char *const system_dirs[] = {
    "/usr", "/lib", "/lib32",     "/lib64",     "/libx32", "/bin",   "/sbin",
    "/etc", "/opt", "/nix/store", "/gnu/store", "/snap",   "/cvmfs",
};

static const char *const shared_dirs[] = {
    "/",    "/tmp",   "/var", "/var/tmp", "/var/lib", "/dev",       "/dev/shm", "/run",
    "/mnt", "/media", "/srv", "/home",    "/root",    "/usr/local", "/usr/src",
};

/* Below a home, these mix the files of every program. */
static const char *const mixed_dirs[] = {
    "/.local", "/.local/share", "/.local/state", "/.config", "/.cache",
};

/* Keys and history. A command may well name these only to exclude them, or to log in with. */
static const char *const guarded_names[] = {
    ".git",
    ".hg",
    ".svn",
    ".jj",
    ".bzr",
    ".ssh",
    ".gnupg",
    ".aws",
    ".kube",
    ".docker",
    ".netrc",
    ".pgpass",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
    ".password-store",
};

static bool is_one_of(const char *text, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!strcmp(text, list[i]))
            return true;
    return false;
}

bool scope_is_system_path(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(system_dirs); i++)
        if (path_is_within(path, system_dirs[i]))
            return true;
    return false;
}

/* Every lender is told the same few hundred headers, so a yes stands for a second. */
static bool is_searchable_by_all(const char *dir)
{
    static struct table known;
    static uint64_t since;
    struct stat status;
    if (clock_ms() - since > 1000) {
        table_free(&known, NULL);
        since = clock_ms();
    }
    if (table_get(&known, span_of_text(dir)))
        return true;
    if (lstat(dir, &status) || !(status.st_mode & S_IXOTH))
        return false;
    table_put(&known, span_of_text(dir), &known);
    return true;
}

bool scope_is_public(const char *path, const struct stat *status)
{
    char dir[LIMIT_PATH];
    mode_t mode = status->st_mode, needed = S_ISDIR(mode) ? S_IROTH | S_IXOTH : S_IROTH;
    if (!(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) || (mode & needed) != needed ||
        !scope_is_system_path(path) || !text_copy(dir, sizeof dir, path))
        return false;
    for (char *slash; (slash = strrchr(dir, '/')) != dir;) {
        *slash = '\0';
        if (!is_searchable_by_all(dir))
            return false;
    }
    return true;
}

bool scope_is_broad(const struct scope *scope, const char *dir)
{
    if (is_one_of(dir, shared_dirs, COUNT_OF(shared_dirs)) ||
        is_one_of(dir, system_dirs, COUNT_OF(system_dirs)) ||
        (text_starts_with(dir, "/home/") && !strchr(dir + strlen("/home/"), '/')))
        return true;
    for (size_t i = 0; i < scope->homes.count; i++) {
        const char *home = scope->homes.items[i];
        if (path_is_within(home, dir) ||
            (path_is_within(dir, home) &&
             is_one_of(dir + strlen(home), mixed_dirs, COUNT_OF(mixed_dirs))))
            return true;
    }
    struct stat status;
    return !stat(dir, &status) && (status.st_mode & S_ISVTX) && (status.st_mode & S_IWOTH);
}

static bool has_guarded_name(const char *path)
{
    for (const char *name = path; (name = strstr(name, "/."));) {
        size_t length = strcspn(++name, "/");
        for (size_t i = 0; i < COUNT_OF(guarded_names); i++)
            if (!strncmp(name, guarded_names[i], length) && !guarded_names[i][length])
                return true;
    }
    return false;
}

static bool is_secret(const struct scope *scope, const char *path)
{
    for (size_t i = 0; i < scope->secrets.count; i++)
        if (path_is_within(path, scope->secrets.items[i]))
            return true;
    return path_is_within(path, "/proc") || path_is_within(path, "/sys") || has_guarded_name(path);
}

/* Whether `path` is within `directory`, with no dot-path and nobody's home on the way down. */
static bool is_plainly_within(const struct scope *scope, const char *path, const char *dir)
{
    if (!path_is_within(path, dir) || strstr(dir[1] ? path + strlen(dir) : path, "/."))
        return false;
    for (size_t i = 0; i < scope->homes.count; i++) {
        const char *home = scope->homes.items[i];
        if (path_is_within(path, home) && !path_is_within(dir, home))
            return false;
    }
    return true;
}

static bool is_plain_system_path(const struct scope *scope, const char *path)
{
    /* A sanitizer's report takes its line numbers from these. */
    if (path_is_within(path, "/usr/lib/debug/.build-id") ||
        path_is_within(path, "/usr/lib/debug/.dwz"))
        return true;
    for (size_t i = 0; i < COUNT_OF(system_dirs); i++)
        if (is_plainly_within(scope, path, system_dirs[i]))
            return true;
    return false;
}

static bool is_tool(const char *name)
{
    const char *dash = strrchr(name, '-'), *tool = dash ? dash + 1 : name;
    return text_ends_with(name, ".so") || strstr(name, ".so.") || !strcmp(tool, "as") ||
           !strcmp(tool, "objcopy") || !strcmp(tool, "ld") || text_starts_with(tool, "ld.");
}

static bool is_own(const struct scope *scope, const char *path)
{
    for (size_t i = 0; i < scope->own.count; i++)
        if (path_is_within(path, scope->own.items[i]))
            return true;
    return false;
}

/* Whether a compiler may look for such a file although nothing names it. */
static bool is_implied(const struct scope *scope, const char *path)
{
    if (scope_may_change(scope, path))
        return true;
    if (language_is_for_linker(path))
        return scope->reads_libraries;
    return language_is_source_text(path) || language_is_compiled(path) ||
           is_tool(path_name(path)) || strstr(path, "/include/c++/") ||
           text_ends_with(path, ".modulemap") || text_ends_with(path, "/specs");
}

static bool grant_covers(const struct scope *scope, const struct grant *grant, const char *path,
                         bool is_dir)
{
    if (!is_plainly_within(scope, path, grant->path))
        return false;
    if (grant->reach == REACH_ALL)
        return true;
    if (grant->reach == REACH_INPUTS)
        return is_dir || is_implied(scope, path);
    if (grant->reach == REACH_LIBRARIES)
        return !is_dir && language_is_for_linker(path);
    return !is_dir && (grant->reach == REACH_SOURCES ? language_is_source_text(path)
                                                     : is_tool(path_name(path)));
}

/* Whether it is served as soon as something names it. */
static bool may_be_named(const void *context, const char *path)
{
    const struct scope *scope = context;
    for (size_t i = 0; i < scope->grants.count; i++) {
        const struct grant *grant = &scope->grants.items[i];
        if (grant->reach == REACH_INPUTS ? is_plainly_within(scope, path, grant->path)
                                         : grant_covers(scope, grant, path, false))
            return !is_secret(scope, path);
    }
    return false;
}

static bool is_served(const struct scope *scope, const char *path, const struct stat *status)
{
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
        return false;
    for (size_t i = 0; i < scope->grants.count; i++)
        if (grant_covers(scope, &scope->grants.items[i], path, S_ISDIR(status->st_mode)))
            return true;
    /* A project under /opt is no more open to a compile than one in a home. */
    if (is_plain_system_path(scope, path) && scope_is_public(path, status) &&
        !(scope->references && is_own(scope, path)))
        return true;
    return scope->references && S_ISREG(status->st_mode) && may_be_named(scope, path) &&
           references_contain(scope->references, path, may_be_named, scope);
}

enum disclosure scope_disclosure(const struct scope *scope, const char *path,
                                 const struct stat *status)
{
    if (!path_is_clean(path) || is_secret(scope, path))
        return DISCLOSE_EXISTENCE;
    if (is_served(scope, path, status))
        return DISCLOSE_CONTENT;
    bool is_file = S_ISREG(status->st_mode) || S_ISLNK(status->st_mode);
    return is_file && scope_may_change(scope, path) ? DISCLOSE_METADATA : DISCLOSE_EXISTENCE;
}

bool scope_may_change(const struct scope *scope, const char *path)
{
    if (!path_is_clean(path) || is_secret(scope, path) || strings_contain(&scope->inputs, path))
        return false;
    if (scope->module_dir && path_is_within(path, scope->module_dir))
        return true;
    for (size_t i = 0; i < scope->writable.count; i++)
        if (is_plainly_within(scope, path, scope->writable.items[i]))
            return true;
    for (size_t i = 0; i < scope->side_stems.count; i++) {
        const char *stem = scope->side_stems.items[i];
        if (text_starts_with(path, stem) && side_files_allow(scope->wishes, path + strlen(stem)))
            return true;
    }
    return strings_contain(&scope->outputs, path);
}

bool scope_is_toolchain(const struct scope *scope, const char *path)
{
    if (is_secret(scope, path))
        return false;
    for (size_t i = 0; i < scope->grants.count; i++) {
        const struct grant *grant = &scope->grants.items[i];
        if (grant->is_toolchain && grant_covers(scope, grant, path, false))
            return true;
    }
    return is_plain_system_path(scope, path);
}

bool scope_may_share(const struct scope *scope, const char *path, const struct stat *status)
{
    return !is_own(scope, path) && is_plain_system_path(scope, path) &&
           scope_is_public(path, status);
}

void scope_own(struct scope *scope, const char *path)
{
    if (scope_is_system_path(path) && !scope_is_broad(scope, path) &&
        !strings_contain(&scope->own, path))
        strings_add(&scope->own, path);
}

void scope_grant(struct scope *scope, const char *path, enum reach reach, bool is_toolchain)
{
    struct grant grant = {mem_copy_text(path), reach, is_toolchain};
    VEC_PUSH(scope->grants, grant);
}

void scope_free(struct scope *scope)
{
    if (!scope)
        return;
    for (size_t i = 0; i < scope->grants.count; i++)
        free(scope->grants.items[i].path);
    free(scope->grants.items);
    strings_free(&scope->homes);
    strings_free(&scope->secrets);
    strings_free(&scope->own);
    strings_free(&scope->writable);
    strings_free(&scope->outputs);
    strings_free(&scope->side_stems);
    strings_free(&scope->inputs);
    if (scope->references)
        references_free(scope->references);
    free(scope->references);
    free(scope->module_dir);
    free(scope);
}
