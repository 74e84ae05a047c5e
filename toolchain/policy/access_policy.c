#include "toolchain/policy/access_policy.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hashmap.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/fs/fortran_module.h"
#include "toolchain/policy/access_rules.h"
#include "toolchain/policy/language.h"
#include "toolchain/policy/project_root.h"

static const char *const system_dirs[] = {
    "/usr", "/lib", "/lib32",     "/lib64",     "/libx32", "/bin",   "/sbin",
    "/etc", "/opt", "/nix/store", "/gnu/store", "/snap",   "/cvmfs",
};

static const char shared_dirs[] = "/ /tmp /var /var/tmp /var/lib /dev /dev/shm /run /mnt /media "
                                  "/srv /home /root /usr/local /usr/src";

/* Below a home, these mix the files of every program. */
static const char mixed_dirs[] = "/.local /.local/share /.local/state /.config /.cache";

/* Keys and history. A command may well name these only to exclude them, or to log in with. */
static const char guarded_names[] = ".git .hg .svn .jj .bzr .ssh .gnupg .aws .kube .docker .netrc "
                                    ".pgpass .npmrc .pypirc .git-credentials .password-store";

bool access_is_system_path(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(system_dirs); i++)
        if (path_is_within(path, system_dirs[i]))
            return true;
    return false;
}

/* Every lender is told the same few hundred headers, so a yes stands for a second. */
static bool is_searchable_by_all(const char *dir)
{
    static struct hashmap known;
    static uint64_t since;
    struct stat status;
    if (clock_ms() - since > 1000) {
        hashmap_free(&known, NULL);
        since = clock_ms();
    }
    if (hashmap_get(&known, span_of_text(dir)))
        return true;
    if (lstat(dir, &status) || !(status.st_mode & S_IXOTH))
        return false;
    hashmap_put(&known, span_of_text(dir), &known);
    return true;
}

bool access_is_public(const char *path, const struct stat *status)
{
    char dir[LIMIT_PATH];
    mode_t mode = status->st_mode, needed = S_ISDIR(mode) ? S_IROTH | S_IXOTH : S_IROTH;
    if (!(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) || (mode & needed) != needed ||
        !access_is_system_path(path) || !text_copy(dir, sizeof dir, path))
        return false;
    for (char *slash; (slash = strrchr(dir, '/')) != dir;) {
        *slash = '\0';
        if (!is_searchable_by_all(dir))
            return false;
    }
    return true;
}

bool access_is_broad(const struct access_policy *policy, const char *dir)
{
    for (size_t i = 0; i < COUNT_OF(system_dirs); i++)
        if (!strcmp(dir, system_dirs[i]))
            return true;
    if (word_is_in(dir, shared_dirs) ||
        (text_starts_with(dir, "/home/") && !strchr(dir + strlen("/home/"), '/')))
        return true;
    for (size_t i = 0; i < policy->homes.count; i++) {
        const char *home = policy->homes.items[i];
        if (path_is_within(home, dir) ||
            (path_is_within(dir, home) && word_is_in(dir + strlen(home), mixed_dirs)))
            return true;
    }
    struct stat status;
    return !stat(dir, &status) && (status.st_mode & S_ISVTX) && (status.st_mode & S_IWOTH);
}

static bool has_guarded_name(const char *path)
{
    for (const char *name = path; (name = strstr(name, "/."));) {
        size_t length = strcspn(++name, "/");
        if (word_part_is_in(name, length, guarded_names))
            return true;
    }
    return false;
}

static bool is_secret(const struct access_policy *policy, const char *path)
{
    for (size_t i = 0; i < policy->secrets.count; i++)
        if (path_is_within(path, policy->secrets.items[i]))
            return true;
    return path_is_within(path, "/proc") || path_is_within(path, "/sys") || has_guarded_name(path);
}

/* Whether `path` is within `dir`, with no dot-path and nobody's home on the way down. */
static bool is_plainly_within(const struct access_policy *policy, const char *path, const char *dir)
{
    if (!path_is_within(path, dir) || strstr(dir[1] ? path + strlen(dir) : path, "/."))
        return false;
    for (size_t i = 0; i < policy->homes.count; i++) {
        const char *home = policy->homes.items[i];
        if (path_is_within(path, home) && !path_is_within(dir, home))
            return false;
    }
    return true;
}

static bool is_plain_system_path(const struct access_policy *policy, const char *path)
{
    /* A sanitizer's report takes its line numbers from these. */
    if (path_is_within(path, "/usr/lib/debug/.build-id") ||
        path_is_within(path, "/usr/lib/debug/.dwz"))
        return true;
    for (size_t i = 0; i < COUNT_OF(system_dirs); i++)
        if (is_plainly_within(policy, path, system_dirs[i]))
            return true;
    return false;
}

static bool is_tool(const char *name)
{
    const char *dash = strrchr(name, '-'), *tool = dash ? dash + 1 : name;
    return text_ends_with(name, ".so") || strstr(name, ".so.") ||
           word_is_in(tool, "as objcopy ld ld.*");
}

static bool is_own(const struct access_policy *policy, const char *path)
{
    for (size_t i = 0; i < policy->own.count; i++)
        if (path_is_within(path, policy->own.items[i]))
            return true;
    return false;
}

static bool is_source(const struct access_policy *policy, const char *path)
{
    if (policy->fortran_module_dir && fortran_module_is_named(path))
        return !fortran_module_is_foreign(path);
    return language_is_source_text(path) ||
           (policy->fortran_module_dir && language_is_fortran(language_of_file(path)));
}

/* Which modules a source defines is not known without compiling it. */
static bool is_fortran_output(const struct access_policy *policy, const char *path)
{
    const char *dir = policy->fortran_module_dir, *name = path_name(path);
    return dir && fortran_module_is_named(name) && name[0] != '.' &&
           (size_t)(name - path) == strlen(dir) + 1 && path_is_within(path, dir) &&
           !fortran_module_is_foreign(path);
}

/* Whether a compiler may look for such a file although nothing names it. */
static bool is_implied(const struct access_policy *policy, const char *path)
{
    if (access_may_change(policy, path))
        return true;
    if (language_is_for_linker(path))
        return policy->reads_libraries;
    return is_source(policy, path) || language_is_compiled(path) || is_tool(path_name(path)) ||
           strstr(path, "/include/c++/") || text_ends_with(path, ".modulemap") ||
           text_ends_with(path, "/specs") || text_ends_with(path, ".specs");
}

static bool is_tidy_settings(const struct access_policy *policy, const char *path, const char *top)
{
    if (!policy->reads_tidy_settings || !word_is_in(path_name(path), ".clang-tidy .clang-format"))
        return false;
    char *dir = path_parent(path);
    bool is_within = is_plainly_within(policy, dir, top);
    free(dir);
    return is_within;
}

static bool rule_covers(const struct access_policy *policy, const struct access_rule *rule,
                        const char *path, bool is_dir)
{
    if (!is_plainly_within(policy, path, rule->path))
        return rule->kind == ALLOW_INPUTS && !is_dir && is_tidy_settings(policy, path, rule->path);
    if (rule->kind == ALLOW_ALL)
        return true;
    if (rule->kind == ALLOW_INPUTS)
        return is_dir || is_implied(policy, path);
    if (rule->kind == ALLOW_LIBRARIES)
        return !is_dir && language_is_for_linker(path);
    return !is_dir &&
           (rule->kind == ALLOW_SOURCES ? is_source(policy, path) : is_tool(path_name(path)));
}

/* The rules that may cover a path: those for itself and for each directory above it. */
struct rule_walk {
    const struct access_policy *policy;
    const char *path;
    size_t length; /* of the start of `path` that was looked up last */
    const struct access_rule *rule;
};

static bool next_rule(struct rule_walk *walk)
{
    walk->rule = walk->rule ? walk->rule->next : NULL;
    while (!walk->rule && walk->path[walk->length]) {
        walk->length += walk->length ? 1 + strcspn(walk->path + walk->length + 1, "/") : 1;
        walk->rule = hashmap_get(&walk->policy->rules, span_of(walk->path, walk->length));
    }
    return walk->rule;
}

/* A build directory beside the checkout includes its files by their paths, as in a unity build. */
static bool is_source_of_project(const struct access_policy *policy, const char *path)
{
    char *root = language_is_source_text(path) ? project_nearest(policy, path) : NULL;
    bool is_inside = root && is_plainly_within(policy, path, root);
    free(root);
    return is_inside;
}

/* Whether it is served as soon as something names it. */
static bool may_be_named(const void *context, const char *path)
{
    const struct access_policy *policy = context;
    for (struct rule_walk walk = {policy, .path = path}; next_rule(&walk);) {
        const struct access_rule *rule = walk.rule;
        if (rule->kind == ALLOW_INPUTS ? is_plainly_within(policy, path, rule->path)
                                       : rule_covers(policy, rule, path, false))
            return !is_secret(policy, path);
    }
    return policy->other_projects && !is_secret(policy, path) && is_source_of_project(policy, path);
}

static bool is_served(const struct access_policy *policy, const char *path,
                      const struct stat *status)
{
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
        return false;
    for (struct rule_walk walk = {policy, .path = path}; next_rule(&walk);)
        if (rule_covers(policy, walk.rule, path, S_ISDIR(status->st_mode)))
            return true;
    /* A project under /opt is no more open to a compile than one in a home. */
    if (is_plain_system_path(policy, path) && access_is_public(path, status) &&
        !(policy->named && is_own(policy, path)))
        return true;
    if (toolchain_files_contain(policy, path, status))
        return true;
    return policy->named && S_ISREG(status->st_mode) && may_be_named(policy, path) &&
           named_files_contain(policy->named, path, may_be_named, policy);
}

enum disclosure access_disclosure(const struct access_policy *policy, const char *path,
                                  const struct stat *status)
{
    if (!path_is_clean(path) || is_secret(policy, path))
        return DISCLOSE_EXISTENCE;
    if (is_served(policy, path, status))
        return DISCLOSE_CONTENT;
    bool is_file = S_ISREG(status->st_mode) || S_ISLNK(status->st_mode);
    return is_file && access_may_change(policy, path) ? DISCLOSE_METADATA : DISCLOSE_EXISTENCE;
}

bool access_may_change(const struct access_policy *policy, const char *path)
{
    if (!path_is_clean(path) || is_secret(policy, path) || strings_contain(&policy->inputs, path))
        return false;
    if (policy->module_dir && path_is_within(path, policy->module_dir))
        return true;
    for (size_t i = 0; i < policy->writable.count; i++)
        if (is_plainly_within(policy, path, policy->writable.items[i]))
            return true;
    for (size_t i = 0; i < policy->side_stems.count; i++) {
        const char *stem = policy->side_stems.items[i];
        if (text_starts_with(path, stem) &&
            policy->is_side_suffix(policy->side_flags, path + strlen(stem)))
            return true;
    }
    return strings_contain(&policy->outputs, path) || is_fortran_output(policy, path);
}

bool access_is_toolchain(const struct access_policy *policy, const char *path)
{
    if (is_secret(policy, path))
        return false;
    for (struct rule_walk walk = {policy, .path = path}; next_rule(&walk);) {
        const struct access_rule *rule = walk.rule;
        if (rule->is_toolchain && rule_covers(policy, rule, path, false))
            return true;
    }
    return is_plain_system_path(policy, path);
}

bool access_may_share(const struct access_policy *policy, const char *path,
                      const struct stat *status)
{
    return !is_own(policy, path) && is_plain_system_path(policy, path) &&
           access_is_public(path, status);
}

void access_mark_own(struct access_policy *policy, const char *path)
{
    if (access_is_system_path(path) && !access_is_broad(policy, path) &&
        !strings_contain(&policy->own, path))
        strings_add(&policy->own, path);
}

void access_allow(struct access_policy *policy, const char *path, enum rule_kind kind,
                  bool is_toolchain)
{
    struct span key = span_of_text(path);
    for (const struct access_rule *rule = hashmap_get(&policy->rules, key); rule; rule = rule->next)
        if (rule->kind == kind && rule->is_toolchain == is_toolchain)
            return;
    struct access_rule *rule = mem_new(sizeof *rule + key.size + 1);
    rule->kind = kind;
    rule->is_toolchain = is_toolchain;
    memcpy(rule->path, path, key.size + 1);
    rule->next = hashmap_put(&policy->rules, key, rule);
}

static void free_rules(void *first)
{
    for (struct access_rule *rule = first, *next; rule; rule = next) {
        next = rule->next;
        free(rule);
    }
}

void access_policy_free(struct access_policy *policy)
{
    if (!policy)
        return;
    hashmap_free(&policy->rules, free_rules);
    strings_free(&policy->homes);
    strings_free(&policy->secrets);
    strings_free(&policy->own);
    strings_free(&policy->writable);
    strings_free(&policy->outputs);
    strings_free(&policy->side_stems);
    strings_free(&policy->inputs);
    if (policy->named)
        named_files_free(policy->named);
    free(policy->named);
    toolchain_files_free(&policy->toolchain);
    free(policy->module_dir);
    free(policy->fortran_module_dir);
    free(policy);
}
