/* Commands that may make C++20 or Fortran modules: above all gcc's, which no option names. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/policy/realpath.h"

#define MOST_MAPPED 4096

bool source_mentions_clock(struct span text)
{
    return span_holds(text, "__DATE_") || span_holds(text, "__TIME_") ||
           span_holds(text, "__TIMESTAMP_");
}

/* clang compiles an interface to an object alone, unless it is asked for more. */
void gcc_judge_modules(const struct compiler *compiler, struct gcc_command *command,
                       struct plan *plan)
{
    unsigned *flags = &command->flags;
    if (compiler->family == COMPILER_GCC && (*flags & CC_MODULES))
        *flags |= CC_GCC_MODULES;
    else if ((*flags & CC_MODULES) && !(*flags & CC_EXPLICIT_MODULES))
        plan_run_locally(plan, PLACE_LOCAL, "-fmodules may make modules in a shared cache");
    bool makes_modules = *flags & (CC_GCC_MODULES | CC_MODULE_OUTPUT | CC_MODULE_SCAN);
    for (size_t i = 0; i < command->operands.count; i++)
        makes_modules |= command->operands.items[i].language->role == LANGUAGE_MODULE;
    if (makes_modules && command->product == PRODUCT_OBJECT)
        command->product = PRODUCT_PRECOMPILED;
}

static void allow_module(const char *cwd, const char *dir, const char *name,
                         struct access_policy *policy)
{
    char *path = path_join(dir, name), *real = realpath_nofollow(cwd, path);
    free(gcc_allow_input(policy, cwd, path));
    if (word_is_in(language_suffix(real), ".gcm .cmi .bmi")) {
        strings_adopt(&policy->outputs, mem_format("%s~", real));
        strings_add(&policy->outputs, real);
    }
    free(real);
    free(path);
}

/* Each line is `[IDENT] NAME FILE`, and the name $root gives the files' directory. Which of them
 * the source exports is not known without preprocessing it. Returns whether it names any. */
static bool allow_mapped(const char *cwd, char *text, struct plan *plan)
{
    const char *dir = ".";
    size_t count = 0;
    bool names_any = false;
    for (char *line; (line = strsep(&text, "\n")) && count++ < MOST_MAPPED;) {
        const char *name = NULL, *file = NULL;
        for (char *word; (word = strsep(&line, " \t"));)
            if (*word) {
                name = file;
                file = word;
            }
        if (name && !strcmp(name, "$root")) {
            dir = file;
        } else if (name) {
            allow_module(cwd, dir, file, plan->policy);
            names_any = true;
        }
    }
    return names_any;
}

/* Returns whether it may name a module. */
static bool plan_mapper(const char *cwd, const char *mapper, struct plan *plan)
{
    bool names_any = true;
    struct buf text = {0};
    char *name = mem_copy_bytes(mapper, strcspn(mapper, "?")), *path = path_join(cwd, name);
    /* The other forms are a program, a socket, descriptors and a port. */
    if (strchr("|=<", name[0]) || strchr(name, ':') || realpath_kind(cwd, path) == FILE_STREAM) {
        plan_run_locally(plan, PLACE_LOCAL_NOW, "talks to the module mapper %s", mapper);
    } else if (realpath_kind(cwd, path) != FILE_REGULAR ||
               file_read(path, LIMIT_COMMAND, &text, NULL)) {
        plan_run_locally(plan, PLACE_LOCAL, "module mapper %s is unreadable or too large", name);
    } else {
        char *lines = mem_copy_text(buf_text(&text));
        strings_adopt(&plan->policy->inputs, gcc_allow_input(plan->policy, cwd, path));
        strings_add(&plan->inputs, path);
        names_any = allow_mapped(cwd, lines, plan);
        free(lines);
    }
    buf_free(&text);
    free(path);
    free(name);
    return names_any;
}

static void plan_repository(const char *cwd, struct plan *plan)
{
    char *dir = path_join(cwd, "gcm.cache"), *real = realpath_of(cwd, dir);
    if (strcmp(real, dir) != 0)
        plan_run_locally(plan, PLACE_LOCAL, "gcm.cache is a symlink");
    access_allow(plan->policy, dir, ALLOW_ALL, false);
    plan->policy->module_dir = dir;
    free(real);
}

static bool words_mention_clock(const struct gcc_command *command)
{
    for (size_t i = 0; i < command->words[DIALECT_DRIVER].count; i++)
        if (source_mentions_clock(span_of_text(command->words[DIALECT_DRIVER].items[i])))
            return true;
    return false;
}

/* gfortran searches that directory too, for modules and for included files. */
static void plan_fortran_modules(const char *cwd, const char *dir, struct access_policy *policy)
{
    policy->fortran_module_dir = gcc_allow_input(policy, cwd, dir ? dir : cwd);
    strings_add(&policy->named->dirs, policy->fortran_module_dir);
}

void gcc_plan_modules(const char *cwd, const struct gcc_command *command, struct plan *plan)
{
    if (plan->is_fortran)
        plan_fortran_modules(cwd, command->fortran_module_dir, plan->policy);
    if (plan->family != COMPILER_GCC || !(command->flags & CC_GCC_MODULES))
        return;
    if (!command->module_mapper) {
        plan_repository(cwd, plan);
    } else if (!plan_mapper(cwd, command->module_mapper, plan)) {
        /* CMake compiles all of a C++20 project in this way, even if it has no modules. */
        plan->product = gcc_product(command);
        return;
    }
    /* The stamp differs between local runs too. Validation looks for time macros instead. */
    plan->stamps_modules = !plan->clock_is_fixed && !plan->runs_other_code &&
                           command->product != PRODUCT_SCAN && !words_mention_clock(command);
}
