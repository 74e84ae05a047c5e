#include "toolchain/compiler/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "toolchain/compiler/plan_environment.h"
#include "toolchain/compiler/plan_generic.h"
#include "toolchain/compiler/plan_inputs.h"
#include "toolchain/compiler/plan_link.h"
#include "toolchain/compiler/plan_modules.h"
#include "toolchain/compiler/plan_outputs.h"
#include "toolchain/compiler/plan_reason.h"
#include "toolchain/policy/realpath.h"

struct planner {
    struct compiler_cache compilers;
    struct project_cache projects;
};

/* Probes run one at a time and are tiny, so travel would only slow them down. */
static const char *const probe_marks[] = {
    "/conftest.", "/conftst",        "/CMakeScratch/", "/CMakeTmp/",    "/CompilerIdC",
    "/ffconf.",   "/meson-private/", "/config-temp/",  "/.conf_check_", "/.sconf_temp/",
};

struct planner *planner_new(void)
{
    struct planner *planner = mem_new(sizeof *planner);
    project_cache_init(&planner->projects);
    return planner;
}

void planner_free(struct planner *planner)
{
    if (!planner)
        return;
    compiler_cache_free(&planner->compilers);
    project_cache_free(&planner->projects);
    free(planner);
}

static bool is_probe(const char *cwd, const char *source)
{
    char *path = path_join(cwd, source);
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(probe_marks); i++)
        found = strstr(path, probe_marks[i]) != NULL;
    free(path);
    return found;
}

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
    else if (!strcmp(path, "/dev/null"))
        plan_run_locally(plan, PLACE_LOCAL, "/dev/null is a configure probe");
    else if (role == LANGUAGE_FOREIGN && !(links && link_takes(path)))
        plan_run_locally(plan, PLACE_LOCAL, "%s is not C, C++, Objective-C or assembly", path);
    else if (role != LANGUAGE_FOREIGN && is_probe(cwd, path))
        plan_run_locally(plan, PLACE_LOCAL, "%s is a configure probe", path);
    /* A link names thousands of these, and none is a pipe. */
    if (role == LANGUAGE_FOREIGN && language_lists_suffix(".o .a .so ", language_suffix(path)))
        return;
    if (judge_stream(cwd, path, plan) != FILE_REGULAR && role != LANGUAGE_SEARCHED_HEADER)
        plan_run_locally(plan, PLACE_LOCAL, "%s is missing or not a regular file", path);
    plan->is_cxx |= operand->language->is_cxx;
}

static void judge_command(const char *cwd, const struct gcc_command *command, struct plan *plan)
{
    unsigned flags = command->flags;
    bool links = command->product == PRODUCT_LINK;
    if (!command->operands.count)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "no input files");
    else if (links && is_probe(cwd, command->operands.items[0].path))
        plan_run_locally(plan, PLACE_LOCAL, "links a configure probe");
    if ((flags & CC_PREPROCESSED) && !((flags & CC_MODULE_SCAN) && command->object))
        plan_run_locally(plan, PLACE_LOCAL, "-E only preprocesses");
    for (size_t i = 0; i < command->operands.count; i++)
        judge_operand(cwd, &command->operands.items[i], links, plan);
    judge_streams(cwd, &command->forced_headers, plan);
    judge_streams(cwd, &command->settings, plan);
    judge_streams(cwd, &command->inputs, plan);
    if (links)
        judge_streams(cwd, &command->linking.files, plan);
    /* Whoever reads that pipe may hold the core that this command would wait for. */
    if (command->object && realpath_kind(cwd, command->object) == FILE_STREAM)
        plan_run_locally(plan, PLACE_LOCAL_NOW, "writes to the stream %s", command->object);
}

static struct compiler judge_compiler(struct planner *planner, const struct task *task,
                                      const struct gcc_command *command, struct plan *plan)
{
    char *path = path_join(task->cwd, task->program);
    struct compiler compiler = compiler_identify(&planner->compilers, path);
    free(path);
    if (command->scanned_compiler && compiler.is_clang_scanner)
        compiler.family = COMPILER_CLANG;
    const char *name = path_name(task->argv.items[0]);
    if (compiler.family == COMPILER_UNKNOWN)
        plan_run_locally(plan, PLACE_LOCAL, "%s is not gcc or clang itself", task->program);
    else if (strstr(name, "clang-cl"))
        plan_run_locally(plan, PLACE_LOCAL, "%s takes another compiler's options", name);
    plan->is_cxx |= strstr(name, "++") != NULL;
    return compiler;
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

static void plan_compile(struct planner *planner, const struct task *task,
                         struct gcc_command *command, struct plan *plan)
{
    struct compiler compiler = judge_compiler(planner, task, command, plan);
    environment_sort(task, command, plan);
    environment_judge_clock(&compiler, command, plan);
    modules_judge(&compiler, command, plan);
    if (command->product == PRODUCT_LINK)
        link_judge_toolchain(task, &compiler, command, plan);
    if (plan->placement != PLACE_ANYWHERE)
        return;
    plan->family = compiler.family;
    plan->product = command->product;
    plan->runs_other_code = (command->flags & CC_OTHER_CODE) || command->settings.count;
    plan->needs_same_cpu = command->asks_for_native_cpu || compiler.defaults_to_native_cpu ||
                           settings_ask_for_native_cpu(task->cwd, &command->settings);
    plan->may_name_inodes = compiler.family == COMPILER_CLANG && (command->flags & CC_OPENMP);
    plan->policy = project_new_policy(&planner->projects, task);
    inputs_plan(&planner->projects, task, command, plan);
    if (command->product == PRODUCT_LINK)
        link_serve(&planner->projects, task, command, plan);
    outputs_plan(task->cwd, command, &compiler, plan);
    modules_plan(task->cwd, command, plan);
}

static void drop_details(struct plan *plan)
{
    strings_free(&plan->env);
    strings_free(&plan->withheld);
    strings_free(&plan->sources);
    strings_free(&plan->inputs);
    strings_free(&plan->outputs);
    strings_free(&plan->include_dirs);
    strings_free(&plan->link.inputs);
    plan->link = (struct link_plan){0};
    plan->product = PRODUCT_OBJECT;
    plan->stamps_modules = plan->may_name_inodes = false;
    access_policy_free(plan->policy);
    plan->policy = NULL;
    free(plan->generic_name);
    plan->generic_name = NULL;
    free(plan->root);
    plan->root = NULL;
    plan->family = COMPILER_UNKNOWN;
    plan->runs_other_code = plan->is_cxx = plan->needs_same_cpu = plan->clock_is_fixed = false;
}

void plan_make(struct planner *planner, const struct task *task, struct plan *plan)
{
    *plan = (struct plan){.placement = PLACE_ANYWHERE};
    if (task->is_generic) {
        plan_generic(&planner->projects, task, plan);
        return;
    }
    struct gcc_command command;
    command_parse(&command, task, plan);
    judge_command(task->cwd, &command, plan);
    if (plan->placement == PLACE_ANYWHERE && command.product == PRODUCT_LINK)
        link_judge(task, &command, plan);
    if (plan->placement == PLACE_ANYWHERE)
        plan_compile(planner, task, &command, plan);
    if (plan->placement != PLACE_ANYWHERE)
        drop_details(plan);
    command_free(&command);
}

const char *plan_name(const struct plan *plan)
{
    if (plan->is_generic)
        return plan->generic_name;
    const struct strings *names = plan->product == PRODUCT_LINK ? &plan->outputs : &plan->sources;
    return names->count ? names->items[0] : "";
}

void plan_free(struct plan *plan)
{
    drop_details(plan);
}
