#include "toolchain/cross/eligible.h"

#include <string.h>

#include "base/word_list.h"
#include "toolchain/compiler/gcc_options.h"

static const char include_variables[] =
    "CPATH=* C_INCLUDE_PATH=* CPLUS_INCLUDE_PATH=* "
    "OBJC_INCLUDE_PATH=* OBJCPLUS_INCLUDE_PATH=* PWD=* SOURCE_DATE_EPOCH=*";
static const char tool_variables[] =
    "LD_LIBRARY_PATH=* GCONV_PATH=* GNUTARGET=* "
    "COLLECT_AS_OPTIONS=* BINUTILS_ROOT=* GCC_ROOT=* GCC_COMPARE_DEBUG=* RC_DEBUG_*";

/* The sysroot and the built-in include path are not the lender's compiler's own. */
static bool is_eligible(const struct gcc_arg *arg, bool is_apart)
{
    const struct gcc_option *option = &arg->option;
    const char *word = arg->word;
    if (strstr(is_apart ? arg->value : word, "$SYSROOT"))
        return false;
    if (arg->is_operand)
        return word[0] != '@' && word_is_in(language_suffix(word), ".c .cc .cpp .cxx .c++ .C");
    if (is_apart)
        return option->crosses_apart && !strchr("=@", arg->value[0]);
    if (word_is_in(word, "-I- -I=* -isystem=* -isystem-* -iquote=* -idirafter=*"))
        return false;
    /* What follows another comma is another option. */
    if (option->action == OPTION_FORWARDS_LIST && option->detail == DIALECT_PREPROCESSOR &&
        strchr(word + strcspn(arg->name, "*"), ','))
        return false;
    return option->crosses_joined;
}

static int check_args(const struct strings *argv, struct err *err)
{
    for (size_t i = 1; i < argv->count; i++) {
        struct gcc_arg arg = gcc_read_arg(DIALECT_DRIVER, argv->items, i);
        if (!is_eligible(&arg, arg.last > i))
            return err_set(err, "%s needs this architecture",
                           argv->items[arg.option.crosses_apart ? arg.last : i]);
        i = arg.last;
    }
    return 0;
}

static bool has_relative_dir(const char *list)
{
    for (const char *at = list; at; at = strchr(at, ':') ? strchr(at, ':') + 1 : NULL)
        if (*at != '/')
            return true;
    return false;
}

int cross_check_eligible(const struct task *task, const struct plan *plan, struct err *err)
{
    if (plan->family == COMPILER_UNKNOWN || plan->product != PRODUCT_OBJECT ||
        plan->sources.count != 1)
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
    return check_args(&task->argv, err);
}

void cross_test_env(const struct strings *env, struct strings *out)
{
    for (size_t i = 0; i < env->count; i++)
        if (!word_is_in(env->items[i], include_variables))
            strings_add(out, env->items[i]);
}
