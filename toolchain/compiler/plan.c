#include "toolchain/compiler/plan.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/path.h"
#include "toolchain/compiler/rustc.h"
#include "toolchain/policy/project_root.h"

struct planner {
    struct compiler_cache compilers;
    struct project_cache projects;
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

void plan_run_locally(struct plan *plan, enum plan_placement placement, const char *format, ...)
{
    if (placement <= plan->placement)
        return;
    plan->placement = placement;
    va_list args;
    va_start(args, format);
    vsnprintf(plan->reason, sizeof plan->reason, format, args);
    va_end(args);
}

void plan_make(struct planner *planner, const struct task *task, struct plan *plan)
{
    *plan = (struct plan){.placement = PLACE_ANYWHERE};
    if (task->is_generic) {
        plan_generic(&planner->projects, task, plan);
        return;
    }
    char *path = path_join(task->cwd, task->program);
    struct compiler compiler = compiler_identify(&planner->compilers, path);
    free(path);
    enum compiler_family family = rustc_is_named(task->program) ? COMPILER_RUSTC : compiler.family;
    compiler_ops_of(family)->plan(&planner->projects, task, compiler, plan);
    if (!plan_is_whole(plan))
        plan_free(plan);
}

const char *plan_name(const struct plan *plan)
{
    if (plan->name)
        return plan->name;
    const struct strings *names = plan->product == PRODUCT_LINK ? &plan->outputs : &plan->sources;
    return names->count ? names->items[0] : "";
}

void plan_free(struct plan *plan)
{
    strings_free(&plan->env);
    strings_free(&plan->withheld);
    strings_free(&plan->sources);
    strings_free(&plan->inputs);
    strings_free(&plan->outputs);
    strings_free(&plan->include_dirs);
    strings_free(&plan->specs);
    strings_free(&plan->link.inputs);
    access_policy_free(plan->policy);
    free(plan->name);
    free(plan->root);
    free(plan->scratch_dir);
    struct plan kept = {.placement = plan->placement};
    text_copy(kept.reason, sizeof kept.reason, plan->reason);
    *plan = kept;
}
