#include "toolchain/compiler/plan_inputs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/policy/realpath.h"

/* All that is served of a prefix that the compiler shares with other things, such as ~/.local. */
static const struct {
    const char *name;
    enum reach reach;
} prefix_parts[] = {
    {"lib/gcc", REACH_ALL},     {"lib/gcc-cross", REACH_ALL}, {"lib64/gcc", REACH_ALL},
    {"libexec/gcc", REACH_ALL}, {"lib/clang", REACH_ALL},     {"lib64/clang", REACH_ALL},
    {"include/c++", REACH_ALL}, {"include", REACH_SOURCES},   {"lib", REACH_TOOLS},
    {"lib64", REACH_TOOLS},
};

static void serve_prefix_parts(struct scope *scope, const char *prefix)
{
    for (size_t i = 0; i < COUNT_OF(prefix_parts); i++) {
        char *part = path_join(prefix, prefix_parts[i].name);
        scope_grant(scope, part, prefix_parts[i].reach, true);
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
    struct scope *scope = plan->scope;
    char *driver = resolve_path(cwd, program);
    char *dir = path_parent(driver), *prefix = path_parent(dir);
    scope_grant(scope, driver, REACH_ALL, true);
    bool is_installed = !strcmp(path_name(dir), "bin") && !scope_is_broad(scope, prefix);
    if (is_installed && !holds_project(plan, cwd, prefix)) {
        scope_grant(scope, prefix, REACH_ALL, true);
    } else if (is_installed || !scope_is_system_path(driver)) {
        if (!scope_is_broad(scope, dir))
            scope_grant(scope, dir, REACH_TOOLS, true);
        serve_prefix_parts(scope, prefix);
    }
    strings_adopt(&scope->inputs, driver);
    free(prefix);
    free(dir);
}

static bool is_file(const char *real)
{
    struct stat status;
    return !lstat(real, &status) && S_ISREG(status.st_mode);
}

char *inputs_serve(struct scope *scope, const char *cwd, const char *path)
{
    char *real = resolve_path(cwd, path);
    if (!scope_is_broad(scope, real))
        scope_grant(scope, real, is_file(real) ? REACH_ALL : REACH_INPUTS, false);
    else if (real[1]) /* --sysroot=/ asks for no more than the system's files */
        scope_grant(scope, real, REACH_SOURCES, false);
    return real;
}

/* A sysroot, a directory of passes or the like, whose files have no telling names. */
static void serve_toolchain_dir(const struct plan *plan, const char *cwd, const char *path)
{
    char *real = inputs_serve(plan->scope, cwd, path);
    if (!scope_is_broad(plan->scope, real) && !holds_project(plan, cwd, real))
        scope_grant(plan->scope, real, REACH_ALL, false);
    free(real);
}

/* Where the compiler looks for what a file includes: beside the link, if the file is one. */
static char *dir_of(const char *cwd, const char *path)
{
    char *spelled = path_parent(path), *dir = resolve_path(cwd, spelled);
    free(spelled);
    return dir;
}

char *inputs_root(struct survey *survey, const struct scope *scope, const struct task *task,
                  const char *source)
{
    char *dir = dir_of(task->cwd, source);
    char *root = survey_project(survey, scope, task, dir);
    free(dir);
    return root ? root : mem_copy_text(task->cwd);
}

static void serve_source(struct survey *survey, const struct task *task, const char *path,
                         struct plan *plan)
{
    struct scope *scope = plan->scope;
    strings_adopt(&plan->sources, path_join(task->cwd, path));
    strings_adopt(&scope->inputs, inputs_serve(scope, task->cwd, path));
    char *dir = dir_of(task->cwd, path), *root = survey_project(survey, scope, task, dir);
    scope_grant(scope, dir, REACH_SOURCES, false);
    scope_own(scope, scope->inputs.items[scope->inputs.count - 1]);
    scope_own(scope, root ? root : dir);
    if (root)
        scope_grant(scope, root, REACH_INPUTS, false);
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
        free(inputs_serve(plan->scope, cwd, twin));
        free(twin);
    }
    if (!scope_is_broad(plan->scope, dir))
        scope_grant(plan->scope, dir, REACH_SOURCES, false);
    strings_adopt(&plan->inputs, path);
    free(dir);
}

static void add_absolute(struct strings *list, const char *cwd, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        strings_adopt(list, path_join(cwd, paths->items[i]));
}

static void serve_dirs(const char *cwd, const struct command *command, struct plan *plan)
{
    for (size_t rank = 0; rank < INCLUDE_RANK_COUNT; rank++)
        add_absolute(&plan->include_dirs, cwd, &command->includes[rank]);
    for (size_t i = 0; i < plan->include_dirs.count; i++)
        free(inputs_serve(plan->scope, cwd, plan->include_dirs.items[i]));
    for (size_t i = 0; i < command->dirs.count; i++)
        serve_toolchain_dir(plan, cwd, command->dirs.items[i]);
    for (size_t i = 0; i < command->input_dirs.count; i++)
        free(inputs_serve(plan->scope, cwd, command->input_dirs.items[i]));
    for (size_t i = 0; i < command->tool_dirs.count; i++) {
        char *real = resolve_path(cwd, command->tool_dirs.items[i]);
        scope_grant(plan->scope, real, REACH_TOOLS, false);
        free(real);
    }
}

/* An option that is not in the table may name a file too. A macro's value does so only if a source
 * uses it as a name. */
static void note_words(const struct strings *words, struct references *references)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i], *equals = strrchr(word, '=');
        if (text_starts_with(word, "-D") || !strcmp(word, "--define-macro")) {
            bool is_joined = word[1] == 'D' && word[2];
            if (is_joined || ++i < words->count)
                strings_add(&references->definitions, is_joined ? word + 2 : words->items[i]);
        } else if (text_starts_with(word, "--define-macro=")) {
            strings_add(&references->definitions, strchr(word, '=') + 1);
        } else if (!text_starts_with(word, "-W") && (equals || word[0] != '-')) {
            strings_add(&references->words, equals ? equals + 1 : word);
        }
    }
}

static void note_references(const char *cwd, const struct command *command, struct plan *plan)
{
    struct references *references = plan->scope->references = mem_new(sizeof *references);
    references->cwd = mem_copy_text(cwd);
    add_absolute(&references->roots, cwd, &plan->inputs);
    add_absolute(&references->roots, cwd, &plan->sources);
    add_absolute(&references->dirs, cwd, &plan->include_dirs);
    add_absolute(&references->dirs, cwd, &command->input_dirs);
    for (size_t dialect = 0; dialect < DIALECT_COUNT; dialect++)
        note_words(&command->words[dialect], references);
    plan->scope->reads_libraries = command->product == PRODUCT_LINK || plan->runs_other_code;
}

void inputs_plan(struct survey *survey, const struct task *task, const struct command *command,
                 struct plan *plan)
{
    const char *cwd = task->cwd;
    plan->root = inputs_root(survey, plan->scope, task, command->operands.items[0].path);
    scope_own(plan->scope, plan->root);
    scope_own(plan->scope, cwd);
    serve_compiler(plan, cwd, task->program);
    if (command->scanned_compiler && strchr(command->scanned_compiler, '/'))
        serve_compiler(plan, cwd, command->scanned_compiler);
    if (command->product == PRODUCT_LINK && command->linking.linker &&
        strchr(command->linking.linker, '/'))
        serve_compiler(plan, cwd, command->linking.linker);
    free(inputs_serve(plan->scope, cwd, cwd));
    for (size_t i = 0; i < command->operands.count; i++)
        if (command->operands.items[i].language->role != LANGUAGE_FOREIGN)
            serve_source(survey, task, command->operands.items[i].path, plan);
    serve_dirs(cwd, command, plan);
    for (size_t i = 0; i < command->forced_headers.count; i++)
        serve_forced_header(cwd, command->forced_headers.items[i], plan);
    add_absolute(&plan->inputs, cwd, &command->inputs);
    add_absolute(&plan->inputs, cwd, &command->settings);
    for (size_t i = 0; i < plan->inputs.count; i++)
        strings_adopt(&plan->scope->inputs, inputs_serve(plan->scope, cwd, plan->inputs.items[i]));
    note_references(cwd, command, plan);
}
