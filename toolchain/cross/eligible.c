#include "toolchain/cross/eligible.h"

#include <string.h>

/* In these lists, a name that ends in '*' is a prefix. */

/* clang-format off */
static const char *const takes_value[] = {
    "-o", "-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-MF",
    "-MT", "-MQ", "--param", NULL};

static const char *const allowed[] = {
    "-c", "-S", "-o*", "-D*", "-U*", "-I*", "-isystem*", "-iquote*", "-idirafter*", "-MD", "-MMD",
    "-MP", "-MF*", "-MT*", "-MQ*", "-O*", "-g*", "-W*", "-w", "-f*", "-m*", "-std=*", "-ansi",
    "-pedantic*", "-pthread", "-pipe", "-nostdinc", "--param=*", "-L*", "-l*", NULL};

/* These run other programs, read the compiler's own data, record the command line or the host,
 * or choose another include path. */
static const char *const excepted[] = {
    "-flto*", "-fplugin*", "-fpass-plugin*", "-fsanitize*", "-fxray*", "-fprofile*",
    "-fauto-profile*", "-fbranch-probabilities", "-ftest-coverage", "-fcoverage*", "-frecord*",
    "-grecord-command-line", "-gsplit-dwarf*", "-gz*", "-gcc*", "-gen*", "-fembed*",
    "-fverbose-asm", "-fdump*", "-fopt-info*", "-fsave-opt*", "-ftime*", "-fmodule*", "-fpch*",
    "-fdeps*", "-fpreprocessed", "-fno-integrated*", "-finput-charset*", "-fexec-charset*",
    "-fwide-exec-charset*", "-fcompare-debug*", "-fdiagnostics-format*", "-fdiagnostics-add*",
    "-fdiagnostics-set*", "-foffload*", "-Wa,*", "-Wp,*", "-I-", "-m16", "-m32", "-mx32", "-m64",
    "-mabi*", "-mbig*", "-mlittle*", "-mfloat-abi*", "-mhard-float", "-msoft-float", "-mllvm*",
    "-mmusl", "-muclibc", "-mbionic", "-mandroid", "-I=*", "-isystem=*", "-iquote=*",
    "-idirafter=*", "-isystem-*", NULL};

static const char *const include_variables[] = {
    "CPATH=*", "C_INCLUDE_PATH=*", "CPLUS_INCLUDE_PATH=*", "OBJC_INCLUDE_PATH=*",
    "OBJCPLUS_INCLUDE_PATH=*", "PWD=*", "SOURCE_DATE_EPOCH=*", NULL};

static const char *const tool_variables[] = {
    "LD_LIBRARY_PATH=*", "GCONV_PATH=*", "GNUTARGET=*", "COLLECT_AS_OPTIONS=*", "BINUTILS_ROOT=*",
    "GCC_ROOT=*", "GCC_COMPARE_DEBUG=*", "RC_DEBUG_*", NULL};
/* clang-format on */

static bool is_listed(const char *const *list, const char *word)
{
    for (; *list; list++)
        if (text_ends_with(*list, "*") ? !strncmp(*list, word, strlen(*list) - 1)
                                       : !strcmp(*list, word))
            return true;
    return false;
}

/* As distributions and kbuild pass them. */
static bool is_plain_preprocessor_option(const char *word)
{
    static const char *const forms[] = {"-Wp,-D", "-Wp,-U", "-Wp,-MD,", "-Wp,-MMD,"};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (text_starts_with(word, forms[i]))
            return !strchr(word + strlen(forms[i]), ',');
    return false;
}

static bool is_plain_source(const char *word)
{
    static const char *const suffixes[] = {".c", ".cc", ".cpp", ".cxx", ".c++", ".C", NULL};
    const char *suffix = strrchr(word, '.');
    return word[0] != '@' && suffix && is_listed(suffixes, suffix);
}

static int check_words(const struct strings *argv, struct err *err)
{
    for (size_t i = 1; i < argv->count; i++) {
        const char *word = argv->items[i];
        bool is_plain;
        if (is_listed(takes_value, word) && i + 1 < argv->count)
            is_plain = !strchr("=@", (word = argv->items[++i])[0]);
        else if (word[0] == '-')
            is_plain = is_plain_preprocessor_option(word) ||
                       (is_listed(allowed, word) && !is_listed(excepted, word));
        else
            is_plain = is_plain_source(word);
        if (!is_plain || strstr(word, "$SYSROOT"))
            return err_set(err, "%s is not mapped", word);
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
    if (task->is_generic || plan->family == COMPILER_UNKNOWN || plan->product != PRODUCT_OBJECT ||
        plan->sources.count != 1)
        return err_set(err, "only a compile of one source is mapped");
    if (plan->needs_same_cpu)
        return err_set(err, "-march=native is not mapped");
    if (plan->runs_other_code)
        return err_set(err, "plugins, specs and other passes are not mapped");
    if (has_relative_dir(strings_value(&task->env, "PATH")))
        return err_set(err, "a PATH with a relative directory is not mapped");
    for (size_t i = 0; i < task->env.count; i++)
        if (is_listed(tool_variables, task->env.items[i]))
            return err_set(err, "%s is not mapped", task->env.items[i]);
    return check_words(&task->argv, err);
}

void cross_test_env(const struct strings *env, struct strings *out)
{
    for (size_t i = 0; i < env->count; i++)
        if (!is_listed(include_variables, env->items[i]))
            strings_add(out, env->items[i]);
}
