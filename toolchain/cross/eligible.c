#include "toolchain/cross/eligible.h"

#include <string.h>

#include "base/word_list.h"

static const char include_variables[] =
    "CPATH=* C_INCLUDE_PATH=* CPLUS_INCLUDE_PATH=* "
    "OBJC_INCLUDE_PATH=* OBJCPLUS_INCLUDE_PATH=* PWD=* SOURCE_DATE_EPOCH=*";
static const char tool_variables[] =
    "LD_LIBRARY_PATH=* GCONV_PATH=* GNUTARGET=* "
    "COLLECT_AS_OPTIONS=* BINUTILS_ROOT=* GCC_ROOT=* GCC_COMPARE_DEBUG=* RC_DEBUG_*";

static bool has_relative_dir(const char *list)
{
    for (const char *at = list; at; at = strchr(at, ':') ? strchr(at, ':') + 1 : NULL)
        if (*at != '/')
            return true;
    return false;
}

int cross_check_eligible(const struct task *task, const struct plan *plan, struct err *err)
{
    const struct compiler_ops *ops = compiler_ops_of(plan->family);
    if (plan->family == COMPILER_UNKNOWN || !ops->needs_architecture ||
        plan->product != PRODUCT_OBJECT || plan->sources.count != 1)
        return err_set(err, "it is not a compile of one source");
    if (plan->needs_same_cpu)
        return err_set(err, "-march=native needs this architecture");
    if (plan->runs_other_code)
        return err_set(err, "plugins, specs and other passes need this architecture");
    if (has_relative_dir(strings_value(&task->env, "PATH")))
        return err_set(err, "a PATH with a relative directory needs this architecture");
    for (size_t i = 0; i < task->env.count; i++)
        if (word_is_in(task->env.items[i], tool_variables))
            return err_set(err, "%s needs this architecture", task->env.items[i]);
    const char *word = ops->needs_architecture(&task->argv);
    return word ? err_set(err, "%s needs this architecture", word) : 0;
}

void cross_test_env(const struct strings *env, struct strings *out)
{
    for (size_t i = 0; i < env->count; i++)
        if (!word_is_in(env->items[i], include_variables))
            strings_add(out, env->items[i]);
}
