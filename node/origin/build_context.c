#include "node/origin/build_context.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"

#define MOST_PROGRAMS 256

/* Compilers and assemblers believe PWD only if it leads to the directory. make leaves it stale or
 * not, by whether a line needs the shell. */
static const char *dir_as_spelled(const struct task *task)
{
    const char *pwd = strings_value(&task->env, "PWD");
    struct stat named, real;
    /* The node's own /proc/self would lead elsewhere. */
    if (pwd && path_is_within(pwd, "/proc"))
        return pwd;
    bool is_believed = pwd && pwd[0] == '/' && strcmp(pwd, task->cwd) != 0 && !stat(pwd, &named) &&
                       !stat(task->cwd, &real) && named.st_dev == real.st_dev &&
                       named.st_ino == real.st_ino;
    return is_believed ? pwd : task->cwd;
}

static void learn_prefixes(struct build_context *context, const struct task *task)
{
    char *real = mem_copy_text(task->cwd), *spelled = mem_copy_text(dir_as_spelled(task));
    for (char *a, *b; (a = strrchr(real, '/')) && (b = strrchr(spelled, '/')) && !strcmp(a, b);)
        *a = *b = '\0';
    free(context->real_prefix);
    free(context->spelled_prefix);
    context->real_prefix = real;
    context->spelled_prefix = spelled;
}

void build_context_learn(struct build_context *context, const struct request *real,
                         const struct strings *env)
{
    const struct task *task = &real->task;
    strings_free(&context->env);
    for (size_t i = 0; i < env->count; i++)
        strings_add(&context->env, env->items[i]);
    context->umask = task->umask;
    memcpy(context->terminals, task->terminals, sizeof context->terminals);
    context->output_is_merged = task->output_is_merged;
    context->is_reproducible = real->is_reproducible;
    context->is_known = true;
    learn_prefixes(context, task);
    if (context->programs.count < MOST_PROGRAMS)
        free(hashmap_put(&context->programs, span_of_text(task->argv.items[0]),
                         mem_copy_text(task->program)));
}

void build_context_free(struct build_context *context)
{
    strings_free(&context->env);
    free(context->real_prefix);
    free(context->spelled_prefix);
    hashmap_free(&context->programs, free);
}

/* Takes `entry`, which is NAME=VALUE. */
static void set_variable(struct strings *env, char *entry)
{
    size_t length = strcspn(entry, "=") + 1;
    for (size_t i = 0; i < env->count; i++) {
        if (!strncmp(env->items[i], entry, length)) {
            free(env->items[i]);
            env->items[i] = entry;
            return;
        }
    }
    strings_adopt(env, entry);
}

static char *predict_pwd(const struct build_context *context, const char *cwd)
{
    size_t length = strlen(context->real_prefix);
    if (!strcmp(strings_value(&context->env, "PWD"), PATH_OWN_CWD))
        return mem_copy_text("PWD=" PATH_OWN_CWD);
    if (strncmp(cwd, context->real_prefix, length) != 0 || (cwd[length] && cwd[length] != '/'))
        return mem_format("PWD=%s", cwd);
    return mem_format("PWD=%s%s", context->spelled_prefix, cwd + length);
}

bool build_context_make_task(const struct build_context *context,
                             const struct invocation *invocation, struct task *task)
{
    /* A makefile may export a PATH of its own, which the predictor does not see. */
    const char *known = hashmap_get(&context->programs, span_of_text(invocation->argv.items[0]));
    if (!known && !invocation->program[0])
        return false;
    *task = (struct task){.program = mem_copy_text(known ? known : invocation->program),
                          .cwd = mem_copy_text(invocation->cwd),
                          .umask = context->umask,
                          .output_is_merged = context->output_is_merged || invocation->is_silenced};
    memcpy(task->terminals, context->terminals,
           (invocation->is_silenced ? 1 : COUNT_OF(task->terminals)) * sizeof *task->terminals);
    for (size_t i = 0; i < invocation->argv.count; i++)
        strings_add(&task->argv, invocation->argv.items[i]);
    for (size_t i = 0; i < context->env.count; i++)
        strings_add(&task->env, context->env.items[i]);
    if (strings_value(&task->env, "PWD"))
        set_variable(&task->env, predict_pwd(context, task->cwd));
    for (size_t i = 0; i < invocation->assignments.count; i++)
        set_variable(&task->env, mem_copy_text(invocation->assignments.items[i]));
    return true;
}

/* Whether each variable of `a` has the same value in `b`. */
static bool variables_are_in(const struct strings *a, const struct strings *b, bool but_pwd)
{
    bool are_in = true;
    for (size_t i = 0; are_in && i < a->count; i++) {
        char *name = mem_copy_bytes(a->items[i], strcspn(a->items[i], "="));
        const char *value = strings_value(b, name);
        are_in = (but_pwd && !strcmp(name, "PWD")) ||
                 (value && !strcmp(value, a->items[i] + strlen(name) + 1));
        free(name);
    }
    return are_in;
}

static bool tasks_agree(const struct task *a, const struct task *b, bool runs_other_code)
{
    for (size_t fd = 0; fd < COUNT_OF(a->terminals); fd++) {
        const struct task_terminal *left = &a->terminals[fd], *right = &b->terminals[fd];
        if (left->is_terminal != right->is_terminal || left->columns != right->columns ||
            left->rows != right->rows)
            return false;
    }
    return !strcmp(a->program, b->program) && a->umask == b->umask &&
           a->output_is_merged == b->output_is_merged &&
           variables_are_in(&a->env, &b->env, !runs_other_code) &&
           variables_are_in(&b->env, &a->env, !runs_other_code) &&
           !strcmp(dir_as_spelled(a), dir_as_spelled(b));
}

/* A plan is read from the disk too: from response files, and from the compiler itself. */
static bool plans_agree(const struct plan *a, const struct plan *b)
{
    return a->product == b->product && a->family == b->family &&
           a->runs_other_code == b->runs_other_code && a->needs_same_cpu == b->needs_same_cpu &&
           a->clock_is_fixed == b->clock_is_fixed && a->stamps_modules == b->stamps_modules &&
           a->may_name_inodes == b->may_name_inodes &&
           a->link.seeks_jobserver == b->link.seeks_jobserver && !strcmp(a->root, b->root);
}

bool build_context_matches(const struct request *a, const struct request *b)
{
    return a->cache_mode == b->cache_mode && plans_agree(&a->plan, &b->plan) &&
           tasks_agree(&a->task, &b->task, a->plan.runs_other_code);
}
