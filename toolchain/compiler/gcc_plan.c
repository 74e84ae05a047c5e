/* Plans a gcc or clang command: whether it must run locally, and then the steps in gcc.h. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/compiler/specs_file.h"
#include "toolchain/policy/realpath.h"

static enum file_kind judge_stream(const char *cwd, const char *path, struct plan *plan)
{
    enum file_kind kind = realpath_kind(cwd, path);
    if (kind == FILE_STREAM)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "reads the stream %s", path);
    return kind;
}

static void judge_streams(const char *cwd, const struct strings *paths, struct plan *plan)
{
    for (size_t i = 0; i < paths->count; i++)
        judge_stream(cwd, paths->items[i], plan);
}

static void judge_operand(const char *cwd, const struct cc_operand *operand, bool links,
                          struct plan *plan)
{
    const char *path = operand->path;
    enum language_role role = operand->language->role;
    if (!strcmp(path, "-"))
        plan_run_locally(plan, PLACE_LOCAL_NOW, "reads standard input");
    else if (role == LANGUAGE_FOREIGN && !(links && gcc_links_file(path)))
        plan_run_locally(plan, PLACE_LOCAL, "%s is not C, C++, Objective-C, Fortran or assembly",
                         path);
    /* A link names thousands of these, and none is a pipe. */
    if (role == LANGUAGE_FOREIGN && word_is_in(language_suffix(path), ".o .a .so"))
        return;
    if (judge_stream(cwd, path, plan) != FILE_REGULAR && role != LANGUAGE_SEARCHED_HEADER &&
        !gcc_is_empty_source(path))
        plan_run_locally(plan, PLACE_LOCAL, "%s is missing or not a regular file", path);
    plan->is_cxx |= operand->language->is_cxx;
    plan->is_fortran |= language_is_fortran(operand->language);
}

static void judge_command(const char *cwd, const struct gcc_command *command, struct plan *plan)
{
    unsigned flags = command->flags;
    bool links = command->product == PRODUCT_LINK;
    bool is_probe = gcc_judge_probe(cwd, command, plan);
    if (!command->operands.count)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "no input files");
    if ((flags & CC_PREPROCESSED) && !is_probe && !((flags & CC_MODULE_SCAN) && command->object))
        plan_run_locally(plan, PLACE_LOCAL, "-E only preprocesses");
    for (size_t i = 0; i < command->operands.count; i++) {
        const struct cc_operand *operand = &command->operands.items[i];
        if (!strcmp(operand->language->name, "lto") && command->product != PRODUCT_PARTITION)
            plan_run_locally(plan, PLACE_LOCAL, "it reads LTO objects that are no partitions");
        judge_operand(cwd, operand, links, plan);
    }
    judge_streams(cwd, &command->forced_headers, plan);
    judge_streams(cwd, &command->settings, plan);
    judge_streams(cwd, &command->inputs, plan);
    if (links)
        judge_streams(cwd, &command->linking.files, plan);
    /* Whoever reads that pipe may hold the core that this command would wait for. */
    if (command->object && realpath_kind(cwd, command->object) == FILE_STREAM)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "writes to the stream %s", command->object);
}

static void judge_compiler(const struct task *task, const struct compiler *compiler,
                           struct plan *plan)
{
    const char *name = path_name(task->argv.items[0]);
    if (compiler->family == COMPILER_UNKNOWN)
        plan_run_locally(plan, PLACE_LOCAL, "%s is not gcc or clang itself", task->program);
    else if (strstr(name, "clang-cl"))
        plan_run_locally(plan, PLACE_LOCAL, "%s takes another compiler's options", name);
    else if (plan->is_fortran && compiler->family != COMPILER_GCC)
        plan_run_locally(plan, PLACE_LOCAL, "%s is not gfortran", name);
    plan->is_cxx |= strstr(name, "++") != NULL;
}

/* A specs or configuration file can add -march=native behind the command line's back. */
static bool settings_ask_for_native_cpu(const char *cwd, const struct strings *settings)
{
    bool found = false;
    for (size_t i = 0; !found && i < settings->count; i++) {
        struct buf text = {0};
        char *path = path_join(cwd, settings->items[i]);
        found = realpath_kind(cwd, path) == FILE_REGULAR &&
                (file_read(path, LIMIT_COMMAND, &text, NULL) || strstr(buf_text(&text), "=native"));
        free(path);
        buf_free(&text);
    }
    return found;
}

/* Fills plan->specs. validate.c judges those that the driver finds in its own directories. */
static bool settings_are_plain(const char *cwd, const struct strings *settings, struct plan *plan)
{
    /* A link expands the specs that specs_file_is_plain passes over. */
    bool are_plain =
        !settings->count || (plan->family == COMPILER_GCC && plan->product == PRODUCT_OBJECT);
    for (size_t i = 0; i < settings->count; i++)
        strings_add(&plan->specs, settings->items[i]);
    for (size_t i = 0; are_plain && i < plan->specs.count; i++) {
        char *path = path_join(cwd, plan->specs.items[i]);
        are_plain =
            realpath_kind(cwd, path) != FILE_REGULAR || specs_file_is_plain(path, &plan->specs);
        free(path);
    }
    return are_plain;
}

/* A plugin may have effects that must not happen twice. The rest differ from run to run. */
static bool is_repeatable(const struct gcc_command *command, const struct plan *plan)
{
    bool is_seeded_at_random = plan->family == COMPILER_GCC && plan->product == PRODUCT_OBJECT &&
                               (command->flags & CC_LTO) && !(command->flags & CC_RANDOM_SEED);
    return !plan->runs_other_code && plan->product != PRODUCT_PRECOMPILED &&
           !plan->stamps_modules && !is_seeded_at_random &&
           !gcc_stamps_time(&command->words[DIALECT_DRIVER]);
}

static void plan_compile(struct project_cache *projects, const struct task *task,
                         struct compiler compiler, struct gcc_command *command, struct plan *plan)
{
    if (command->scanned_compiler && compiler.is_clang_scanner)
        compiler.family = COMPILER_CLANG;
    judge_compiler(task, &compiler, plan);
    bool names_other_code = command->flags & CC_OTHER_CODE;
    gcc_sort_environment(task, command, plan);
    /* The linking driver sets COMPILER_PATH to where it found its own passes. */
    if (command->product == PRODUCT_PARTITION && !names_other_code)
        command->flags &= ~(unsigned)CC_OTHER_CODE;
    gcc_judge_clock(&compiler, command, plan);
    gcc_judge_modules(&compiler, command, plan);
    if (command->product == PRODUCT_LINK)
        gcc_judge_linker(task, &compiler, command, plan);
    if (!plan_is_whole(plan))
        return;
    plan->family = compiler.family;
    plan->product = command->product;
    plan->link.uses_lto |= command->product == PRODUCT_PARTITION;
    plan->runs_other_code = (command->flags & CC_OTHER_CODE) ||
                            !settings_are_plain(task->cwd, &command->settings, plan);
    plan->needs_same_cpu = command->asks_for_native_cpu || compiler.defaults_to_native_cpu ||
                           settings_ask_for_native_cpu(task->cwd, &command->settings);
    plan->may_name_inodes = compiler.family == COMPILER_CLANG && (command->flags & CC_OPENMP);
    plan->policy = project_new_policy(projects, task);
    gcc_plan_inputs(projects, task, command, plan);
    if (command->product == PRODUCT_LINK)
        gcc_plan_link(projects, task, command, plan);
    gcc_plan_outputs(task->cwd, command, &compiler, plan);
    gcc_plan_modules(task->cwd, command, plan);
    plan->is_repeatable = is_repeatable(command, plan);
    plan->accepts_failure = plan->placement == PLACE_PROBE;
    plan->scratch_dir = gcc_scratch_dir(task->cwd, command);
}

static void plan_command(struct project_cache *projects, const struct task *task,
                         struct compiler compiler, struct plan *plan)
{
    struct gcc_command command;
    gcc_parse(&command, task, plan);
    judge_command(task->cwd, &command, plan);
    if (plan->placement == PLACE_ANYWHERE && command.product == PRODUCT_LINK)
        gcc_judge_link(task, &command, plan);
    if (plan_is_whole(plan))
        plan_compile(projects, task, compiler, &command, plan);
    gcc_command_free(&command);
}

static char *root_to_map(const struct task *task)
{
    struct gcc_command command;
    struct plan plan = {0};
    const char *source = NULL;
    char *root = NULL;
    gcc_parse(&command, task, &plan);
    /* Headers count, so that a precompiled one is made as its users are. */
    for (size_t i = 0; !source && i < command.operands.count; i++) {
        const struct cc_operand *operand = &command.operands.items[i];
        if (operand->language->role != LANGUAGE_FOREIGN && strcmp(operand->path, "-") != 0)
            source = operand->path;
    }
    /* Each of these would fail if the map came first. */
    const struct strings *words = &command.words[DIALECT_DRIVER];
    if (source && !command.scanned_compiler && !strings_contain(words, "--driver-mode=cl") &&
        !text_starts_with(words->items[0], "-cc1")) {
        struct project_cache projects;
        project_cache_init(&projects);
        struct access_policy *policy = project_new_policy(&projects, task);
        root = gcc_project_root(&projects, policy, task, source);
        access_policy_free(policy);
        project_cache_free(&projects);
    }
    gcc_command_free(&command);
    plan_free(&plan);
    return root;
}

const struct compiler_ops gcc_ops = {
    .identify = gcc_identify,
    .plan = plan_command,
    .classify_args = gcc_classify_args,
    .stamps_time = gcc_stamps_time,
    .root_to_map = root_to_map,
    .needs_architecture = gcc_needs_architecture,
};
