/* What a compile may read. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/policy/realpath.h"

/* All that is served of a prefix that the compiler shares with other things, such as ~/.local. */
static const struct {
    const char *name;
    enum rule_kind kind;
} prefix_parts[] = {
    {"lib/gcc", ALLOW_ALL},     {"lib/gcc-cross", ALLOW_ALL}, {"lib64/gcc", ALLOW_ALL},
    {"libexec/gcc", ALLOW_ALL}, {"lib/clang", ALLOW_ALL},     {"lib64/clang", ALLOW_ALL},
    {"include/c++", ALLOW_ALL}, {"include", ALLOW_SOURCES},   {"lib", ALLOW_TOOLS},
    {"lib64", ALLOW_TOOLS},
};

static void serve_prefix_parts(struct access_policy *policy, const char *prefix)
{
    for (size_t i = 0; i < COUNT_OF(prefix_parts); i++) {
        char *part = path_join(prefix, prefix_parts[i].name);
        access_allow(policy, part, prefix_parts[i].kind, true);
        free(part);
    }
}

/* Such a directory is never served whole, whatever the command names it as. */
static bool holds_project(const struct plan *plan, const char *cwd, const char *dir)
{
    return path_is_within(plan->root, dir) || path_is_within(cwd, dir);
}

static void serve_compiler(const struct plan *plan, const char *cwd, const char *program)
{
    struct access_policy *policy = plan->policy;
    char *driver = realpath_of(cwd, program);
    char *dir = path_parent(driver), *prefix = path_parent(dir);
    access_allow(policy, driver, ALLOW_ALL, true);
    bool is_installed = !strcmp(path_name(dir), "bin") && !access_is_broad(policy, prefix);
    if (is_installed && !holds_project(plan, cwd, prefix)) {
        access_allow(policy, prefix, ALLOW_ALL, true);
    } else if (is_installed || !access_is_system_path(driver)) {
        if (!access_is_broad(policy, dir))
            access_allow(policy, dir, ALLOW_TOOLS, true);
        serve_prefix_parts(policy, prefix);
    }
    strings_adopt(&policy->toolchain.drivers, path_join(cwd, program));
    strings_add(&policy->toolchain.drivers, driver);
    strings_adopt(&policy->inputs, driver);
    free(prefix);
    free(dir);
}

static bool is_file(const char *real)
{
    struct stat status;
    return !lstat(real, &status) && S_ISREG(status.st_mode);
}

char *gcc_allow_input(struct access_policy *policy, const char *cwd, const char *path)
{
    char *real = realpath_of(cwd, path);
    if (!access_is_broad(policy, real))
        access_allow(policy, real, is_file(real) ? ALLOW_ALL : ALLOW_INPUTS, false);
    else if (real[1]) /* --sysroot=/ asks for no more than the system's files */
        access_allow(policy, real, ALLOW_SOURCES, false);
    return real;
}

/* A sysroot, a directory of passes or the like, whose files have no telling names. */
static void serve_toolchain_dir(const struct plan *plan, const char *cwd, const char *path)
{
    char *real = gcc_allow_input(plan->policy, cwd, path);
    if (!access_is_broad(plan->policy, real) && !holds_project(plan, cwd, real))
        access_allow(plan->policy, real, ALLOW_ALL, false);
    free(real);
}

/* Where the compiler looks for what a file includes: beside the symlink, if the file is one. */
static char *dir_of(const char *cwd, const char *path)
{
    char *spelled = path_parent(path), *dir = realpath_of(cwd, spelled);
    free(spelled);
    return dir;
}

char *gcc_project_root(struct project_cache *projects, const struct access_policy *policy,
                       const struct task *task, const char *source)
{
    char *dir = dir_of(task->cwd, source);
    char *root = project_root(projects, policy, task, dir);
    free(dir);
    return root ? root : mem_copy_text(task->cwd);
}

static void serve_source(struct project_cache *projects, const struct task *task, const char *path,
                         struct plan *plan)
{
    struct access_policy *policy = plan->policy;
    if (gcc_is_empty_source(path))
        return;
    strings_adopt(&plan->sources, path_join(task->cwd, path));
    strings_adopt(&policy->inputs, gcc_allow_input(policy, task->cwd, path));
    /* It includes nothing, and lies among other programs' temporary files. */
    if (plan->product == PRODUCT_PARTITION)
        return;
    char *dir = dir_of(task->cwd, path), *root = project_root(projects, policy, task, dir);
    access_allow(policy, dir, ALLOW_SOURCES, false);
    access_mark_own(policy, policy->inputs.items[policy->inputs.count - 1]);
    access_mark_own(policy, root ? root : dir);
    if (root)
        access_allow(policy, root, ALLOW_INPUTS, false);
    free(root);
    free(dir);
}

static char *find_header(const char *cwd, const struct strings *dirs, const char *name)
{
    for (size_t i = 0; i <= dirs->count; i++) {
        char *path = path_join(i ? dirs->items[i - 1] : cwd, name);
        if (!access(path, F_OK))
            return path;
        free(path);
    }
    return path_join(cwd, name);
}

static void serve_forced_header(const char *cwd, const char *name, struct plan *plan)
{
    static const char *const precompiled[] = {".gch", ".pch"};
    char *path = find_header(cwd, &plan->include_dirs, name), *dir = dir_of(cwd, path);
    for (size_t i = 0; i < COUNT_OF(precompiled); i++) {
        char *twin = mem_format("%s%s", path, precompiled[i]);
        free(gcc_allow_input(plan->policy, cwd, twin));
        free(twin);
    }
    if (!access_is_broad(plan->policy, dir))
        access_allow(plan->policy, dir, ALLOW_SOURCES, false);
    strings_adopt(&plan->inputs, path);
    free(dir);
}

static void add_absolute(struct strings *list, const char *cwd, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        strings_adopt(list, path_join(cwd, paths->items[i]));
}

static void serve_dirs(const char *cwd, const struct gcc_command *command, struct plan *plan)
{
    for (size_t rank = 0; rank < INCLUDE_RANK_COUNT; rank++)
        add_absolute(&plan->include_dirs, cwd, &command->includes[rank]);
    for (size_t i = 0; i < plan->include_dirs.count; i++)
        free(gcc_allow_input(plan->policy, cwd, plan->include_dirs.items[i]));
    for (size_t i = 0; i < command->dirs.count; i++)
        serve_toolchain_dir(plan, cwd, command->dirs.items[i]);
    for (size_t i = 0; i < command->input_dirs.count; i++)
        free(gcc_allow_input(plan->policy, cwd, command->input_dirs.items[i]));
    for (size_t i = 0; i < command->tool_dirs.count; i++) {
        char *real = realpath_of(cwd, command->tool_dirs.items[i]);
        access_allow(plan->policy, real, ALLOW_TOOLS, false);
        free(real);
    }
}

static void note_toolchain_dirs(const char *cwd, const struct gcc_command *command,
                                struct plan *plan)
{
    struct toolchain_files *toolchain = &plan->policy->toolchain;
    const char *search_path = strings_value(&plan->env, "PATH");
    toolchain->search_path = search_path ? mem_copy_text(search_path) : NULL;
    add_absolute(&toolchain->tool_dirs, cwd, &command->dirs);
    add_absolute(&toolchain->library_dirs, cwd, &command->tool_dirs);
}

/* An option that is not in the table may name a file too. A macro's value does so only if a source
 * uses it as a name. */
static void note_words(const struct strings *words, struct named_files *named)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i], *equals = strrchr(word, '=');
        if (text_starts_with(word, "-D") || !strcmp(word, "--define-macro")) {
            bool is_joined = word[1] == 'D' && word[2];
            if (is_joined || ++i < words->count)
                strings_add(&named->definitions, is_joined ? word + 2 : words->items[i]);
        } else if (text_starts_with(word, "--define-macro=")) {
            strings_add(&named->definitions, strchr(word, '=') + 1);
        } else if (!text_starts_with(word, "-W") && (equals || word[0] != '-')) {
            strings_add(&named->words, equals ? equals + 1 : word);
        }
    }
}

static void note_named_files(const char *cwd, const struct gcc_command *command, struct plan *plan)
{
    struct named_files *named = plan->policy->named = mem_new(sizeof *named);
    named->cwd = mem_copy_text(cwd);
    named->is_fortran = plan->is_fortran;
    add_absolute(&named->roots, cwd, &plan->inputs);
    add_absolute(&named->roots, cwd, &plan->sources);
    add_absolute(&named->dirs, cwd, &plan->include_dirs);
    add_absolute(&named->dirs, cwd, &command->input_dirs);
    for (size_t dialect = 0; dialect < DIALECT_COUNT; dialect++)
        note_words(&command->words[dialect], named);
    plan->policy->reads_libraries = command->product == PRODUCT_LINK || plan->runs_other_code;
}

void gcc_plan_inputs(struct project_cache *projects, const struct task *task,
                     const struct gcc_command *command, struct plan *plan)
{
    const char *cwd = task->cwd;
    plan->root = gcc_project_root(projects, plan->policy, task, command->operands.items[0].path);
    access_mark_own(plan->policy, plan->root);
    access_mark_own(plan->policy, cwd);
    serve_compiler(plan, cwd, task->program);
    if (command->scanned_compiler && strchr(command->scanned_compiler, '/'))
        serve_compiler(plan, cwd, command->scanned_compiler);
    if (command->product == PRODUCT_LINK && command->linking.linker &&
        strchr(command->linking.linker, '/'))
        serve_compiler(plan, cwd, command->linking.linker);
    free(gcc_allow_input(plan->policy, cwd, cwd));
    for (size_t i = 0; i < command->operands.count; i++)
        if (command->operands.items[i].language->role != LANGUAGE_FOREIGN)
            serve_source(projects, task, command->operands.items[i].path, plan);
    serve_dirs(cwd, command, plan);
    note_toolchain_dirs(cwd, command, plan);
    plan->policy->other_projects = project_may_include(projects, plan->root, cwd);
    for (size_t i = 0; i < command->forced_headers.count; i++)
        serve_forced_header(cwd, command->forced_headers.items[i], plan);
    add_absolute(&plan->inputs, cwd, &command->inputs);
    add_absolute(&plan->inputs, cwd, &command->settings);
    for (size_t i = 0; i < plan->inputs.count; i++)
        strings_adopt(&plan->policy->inputs,
                      gcc_allow_input(plan->policy, cwd, plan->inputs.items[i]));
    note_named_files(cwd, command, plan);
}
