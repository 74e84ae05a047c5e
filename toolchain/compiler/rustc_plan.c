/* Plans a rustc command. A macro may read any file or variable, so it starts from a generic
 * command's plan; but it may write only its outputs. */
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/compiler/rustc.h"
#include "toolchain/fs/elf.h"
#include "toolchain/policy/project_root.h"
#include "toolchain/policy/realpath.h"

static bool identify(int fd, struct compiler *compiler)
{
    struct strings needed = {0};
    bool is_rustc = false;
    elf_libraries(fd, &needed);
    for (size_t i = 0; i < needed.count; i++)
        is_rustc |= text_starts_with(needed.items[i], "librustc_driver-");
    strings_free(&needed);
    if (is_rustc)
        *compiler = (struct compiler){.family = COMPILER_RUSTC};
    return is_rustc;
}

static void judge_emit(const char *kinds, struct plan *plan)
{
    for (size_t length; *(kinds += strspn(kinds, ",")); kinds += length) {
        length = strcspn(kinds, ",");
        if (!word_part_is_in(kinds, length, "dep-info metadata link"))
            plan_run_locally(plan, PLACE_LOCAL, "--emit=%.*s is not a crate's usual output",
                             (int)length, kinds);
    }
}

/* The variables that these read are in the cache key. */
static bool is_known_linker(const char *path)
{
    const char *name = path_name(path);
    for (size_t length; *(name += strspn(name, "-")); name += length) {
        length = strcspn(name, "-");
        if (word_part_is_in(name, length, "cc c++ gcc g++ clang clang++ ld ld.* lld mold") &&
            name[length + strspn(name + length, "-.0123456789")] == '\0')
            return true;
    }
    return false;
}

static void judge_arg(const struct rustc_arg *arg, struct plan *plan)
{
    const char *value = arg->value;
    if (!arg->name)
        plan_run_locally(plan, PLACE_LOCAL, "mesh does not know rustc's argument %s", value);
    else if (word_is_in(arg->name, "--print --version --help --explain"))
        plan_run_locally(plan, PLACE_LOCAL_NOW, "%s is a query", arg->name);
    else if (rustc_arg_is(arg, "") && !strcmp(value, "-"))
        plan_run_locally(plan, PLACE_LOCAL_NOW, "reads standard input");
    else if (rustc_arg_is(arg, "--emit"))
        judge_emit(value, plan);
    else if (rustc_arg_is(arg, "-C") && text_starts_with(value, "incremental="))
        plan_run_locally(plan, PLACE_LOCAL, "the crate is incremental, and its state is here");
    else if (rustc_arg_is(arg, "-C") && word_is_in(value, "save-temps* save_temps*"))
        plan_run_locally(plan, PLACE_LOCAL, "-C save-temps keeps files of unknown names");
    else if (rustc_arg_is(arg, "-C") && text_starts_with(value, "linker=") &&
             !is_known_linker(strchr(value, '=') + 1))
        plan_run_locally(plan, PLACE_LOCAL, "-C %s may read any variable", value);
    else if (rustc_arg_is(arg, "-Z") && word_is_in(value, "time* self-profile*"))
        plan_run_locally(plan, PLACE_LOCAL, "-Z %s describes the machine", value);
    else if (rustc_arg_is(arg, "-C") && text_ends_with(value, "=native"))
        plan->needs_same_cpu = true;
}

static void judge_command(const struct task *task, struct compiler compiler, struct plan *plan)
{
    const char *source = rustc_source(task->argv.items);
    const char *output = rustc_option(task->argv.items, "-o", "");
    struct rustc_arg arg;
    if (compiler.family != COMPILER_RUSTC || !rustc_is_named(task->program) ||
        !rustc_is_named(task->argv.items[0]))
        plan_run_locally(plan, PLACE_LOCAL, "%s is not rustc itself", task->program);
    for (size_t at = 0; rustc_next_arg(task->argv.items, &at, &arg);)
        judge_arg(&arg, plan);
    if (!source && task->argv.count > 1 && task->argv.items[1][0] == '@')
        return;
    if (!source)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "no input files");
    else if (realpath_kind(task->cwd, source) == FILE_STREAM)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "reads the stream %s", source);
    else if (realpath_kind(task->cwd, source) != FILE_REGULAR)
        plan_run_locally(plan, PLACE_LOCAL, "%s is missing or not a regular file", source);
    else if (!text_ends_with(source, ".rs"))
        plan_run_locally(plan, PLACE_LOCAL, "the name of %s does not end in .rs", source);
    if (output && (!strcmp(output, "-") || realpath_kind(task->cwd, output) > FILE_REGULAR))
        plan_run_locally(plan, PLACE_LOCAL_NOW, "its output %s is not a regular file", output);
}

/* The directory that `variable` names, or else `name` in the home; for free(), or NULL. */
static char *tool_home(const struct task *task, const char *variable, const char *name)
{
    const char *dir = strings_value(&task->env, variable);
    const char *home = strings_value(&task->env, "HOME");
    if (dir && *dir)
        return path_join(task->cwd, dir);
    return home && home[0] == '/' ? path_join(home, name) : NULL;
}

static void serve_below(const struct task *task, struct plan *plan, const char *dir,
                        const char *name, bool is_toolchain)
{
    if (!dir || !*dir)
        return;
    char *path = path_join(dir, name), *real = realpath_of(task->cwd, path);
    if (!access_is_broad(plan->policy, real))
        access_allow(plan->policy, real, ALLOW_ALL, is_toolchain);
    free(real);
    free(path);
}

static void serve_crates(const struct task *task, struct plan *plan)
{
    char *cargo = tool_home(task, "CARGO_HOME", ".cargo");
    char *rustup = tool_home(task, "RUSTUP_HOME", ".rustup");
    serve_below(task, plan, cargo, "registry/src", false);
    serve_below(task, plan, cargo, "git/checkouts", false);
    serve_below(task, plan, rustup, "toolchains", true);
    serve_below(task, plan, strings_value(&task->env, "CARGO_MANIFEST_DIR"), ".", false);
    serve_below(task, plan, strings_value(&task->env, "OUT_DIR"), ".", false);
    free(rustup);
    free(cargo);
}

/* Only some of its words name files: a prefix map must not open cargo's home to lenders. */
static void plan_reads(struct project_cache *projects, const struct task *task, struct plan *plan)
{
    struct task pruned = *task;
    struct rustc_arg arg;
    pruned.argv = pruned.env = (struct strings){0};
    strings_add(&pruned.argv, task->argv.items[0]);
    for (size_t at = 0; rustc_next_arg(task->argv.items, &at, &arg);)
        if (arg.path || rustc_arg_is(&arg, "--target") ||
            (rustc_arg_is(&arg, "-C") && word_is_in(arg.value, "link* profile-use*")))
            strings_add(&pruned.argv, arg.path ? arg.path : arg.value);
    for (size_t i = 0; i < task->env.count; i++)
        if (!word_is_in(task->env.items[i], "CARGO_MAKEFLAGS=* " RUSTC_WITHHELD "=*"))
            strings_add(&pruned.env, task->env.items[i]);
    plan_generic(projects, &pruned, plan);
    strings_free(&pruned.argv);
    strings_free(&pruned.env);
    plan_judge_secrets(task, plan);
    serve_crates(task, plan);

    strings_free(&plan->sources);
    strings_free(&plan->inputs);
    strings_adopt(&plan->sources, path_join(task->cwd, rustc_source(task->argv.items)));
    for (size_t at = 0; rustc_next_arg(task->argv.items, &at, &arg);)
        if (rustc_arg_is(&arg, "--extern") && arg.path)
            strings_adopt(&plan->link.inputs, path_join(task->cwd, arg.path));
}

/* Takes `path`. */
static void allow_output(const struct task *task, struct plan *plan, char *path)
{
    strings_adopt(&plan->policy->outputs, realpath_nofollow(task->cwd, path));
    free(path);
}

/* An attribute in the source can choose the kind of crate, so every kind's name is allowed. */
static void allow_named(const struct task *task, struct plan *plan, const char *dir,
                        const char *stem, const char *extra)
{
    static const char *const forms[][2] = {{"", ""},          {"", ".d"},     {"", ".exe"},
                                           {"", ".wasm"},     {"", ".dwp"},   {"lib", ".rlib"},
                                           {"lib", ".rmeta"}, {"lib", ".so"}, {"lib", ".a"}};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        allow_output(task, plan,
                     mem_format("%s/%s%s%s%s", dir, forms[i][0], stem, extra, forms[i][1]));
}

static void plan_writes(const struct task *task, struct plan *plan)
{
    char *const *argv = task->argv.items;
    const char *output = rustc_option(argv, "-o", ""), *dir = rustc_option(argv, "--out-dir", "");
    const char *extra = rustc_option(argv, "-C", "extra-filename=");
    const char *name = rustc_option(argv, "--crate-name", "");
    char *file = path_join(task->cwd, output ? output : rustc_source(argv));
    char *beside = path_parent(file), *stem = mem_copy_text(path_name(file));
    *strchrnul(stem, '.') = '\0';
    dir = output ? beside : dir ? dir : ".";
    extra = extra ? extra : "";
    strings_free(&plan->policy->writable);
    strings_adopt(&plan->policy->inputs, realpath_of(task->cwd, plan->sources.items[0]));
    if (output)
        allow_output(task, plan, mem_copy_text(output));
    if (name)
        allow_named(task, plan, dir, name, extra);
    if (!name || output)
        allow_named(task, plan, dir, stem, extra);
    if (!name && strchr(stem, '-')) {
        for (char *dash; (dash = strchr(stem, '-'));)
            *dash = '_';
        allow_named(task, plan, dir, stem, extra);
    }
    free(stem);
    free(beside);
    free(file);
}

static void name_withheld(struct plan *plan)
{
    struct buf entry = {0};
    for (size_t i = 0; i < plan->withheld.count; i++)
        buf_printf(&entry, "%s%s", i ? " " : RUSTC_WITHHELD "=", plan->withheld.items[i]);
    if (entry.size)
        strings_adopt(&plan->env, buf_take_text(&entry));
    strings_free(&plan->withheld);
}

static void plan_command(struct project_cache *projects, const struct task *task,
                         struct compiler compiler, struct plan *plan)
{
    judge_command(task, compiler, plan);
    if (plan->placement != PLACE_ANYWHERE)
        return;
    plan_reads(projects, task, plan);
    plan_writes(task, plan);
    /* Each variable that it reads is seen, so no file need be searched for their names. */
    name_withheld(plan);
    plan->reads_any_variable = plan->writes_freely = false;
    plan->family = COMPILER_RUSTC;
    /* Any crate that it uses may bring a macro, which need not do the same twice. */
    plan->is_repeatable = !plan->link.inputs.count;
    free(plan->name);
    plan->name = NULL;
    /* Its results move between directories by their prefix maps: see cache/path_maps.h. */
    free(plan->root);
    plan->root = mem_copy_text("/");
}

/* key_rustc.c reads the arguments itself. */
static void classify_args(const struct strings *argv, struct cache_args *args)
{
    (void)argv;
    *args = (struct cache_args){0};
}

static bool stamps_time(const struct strings *argv)
{
    (void)argv;
    return false;
}

const struct compiler_ops rustc_ops = {
    .identify = identify,
    .plan = plan_command,
    .classify_args = classify_args,
    .stamps_time = stamps_time,
};

/* Takes `dir`, which may be NULL. */
static void add_map(const struct task *task, char *dir, const char *name, struct strings *options)
{
    for (size_t end = dir ? strlen(dir) : 0; end > 1 && dir[end - 1] == '/';)
        dir[--end] = '\0';
    char *option = dir && dir[1] ? mem_format("--remap-path-prefix=%s=%s", dir, name) : NULL;
    if (option && !strings_contain(&task->argv, option))
        strings_add(options, option);
    free(option);
    free(dir);
}

/* NULL for a dependency that everybody has at one place, or that cargo's home covers. */
static char *project_to_map(const struct task *task, const char *cargo_home)
{
    struct project_cache projects;
    if (rustc_option(task->argv.items, "--cap-lints", "") &&
        (access_is_system_path(task->cwd) || (cargo_home && path_is_within(task->cwd, cargo_home))))
        return NULL;
    project_cache_init(&projects);
    struct access_policy *policy = project_new_policy(&projects, task);
    char *root = project_root(&projects, policy, task, task->cwd);
    access_policy_free(policy);
    project_cache_free(&projects);
    return root;
}

/* cargo writes to TARGET/[TRIPLE/]PROFILE/deps, or below PROFILE/build/PACKAGE. */
static char *target_to_map(const struct task *task)
{
    const char *deps = rustc_option(task->argv.items, "-L", "dependency=");
    if (!strings_value(&task->env, "CARGO"))
        return NULL;
    if (!deps || !text_ends_with(deps, "/deps"))
        deps = rustc_option(task->argv.items, "--out-dir", "");
    if (!deps || !path_is_clean(deps))
        return NULL;
    char *dir = mem_copy_text(deps);
    for (char *slash; (slash = strrchr(dir, '/')) && slash != dir;) {
        bool is_profile = word_is_in(slash, "/deps /build");
        *slash = '\0';
        if (is_profile && strrchr(dir, '/') != dir) {
            *strrchr(dir, '/') = '\0';
            return dir;
        }
    }
    free(dir);
    return NULL;
}

/* The last map that matches a path counts, so the wider ones come first. */
void rustc_path_maps(const struct task *task, struct strings *options)
{
    const char *home = strings_value(&task->env, "HOME");
    char *cargo_home = tool_home(task, "CARGO_HOME", ".cargo");
    add_map(task, home && home[0] == '/' ? mem_copy_text(home) : NULL, "/home", options);
    add_map(task, project_to_map(task, cargo_home), ".", options);
    add_map(task, tool_home(task, "RUSTUP_HOME", ".rustup"), "/rustup", options);
    add_map(task, cargo_home, "/cargo", options);
    add_map(task, target_to_map(task), "/target", options);
}
