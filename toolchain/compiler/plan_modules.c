#include "toolchain/compiler/plan_modules.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "toolchain/compiler/plan_inputs.h"
#include "toolchain/compiler/plan_reason.h"
#include "toolchain/policy/access_rules.h"
#include "toolchain/policy/realpath.h"

#define MOST_MAPPED 4096

bool modules_mention_clock(struct span text)
{
    return text.size && (memmem(text.data, text.size, "__DATE_", strlen("__DATE_")) ||
                         memmem(text.data, text.size, "__TIME_", strlen("__TIME_")) ||
                         memmem(text.data, text.size, "__TIMESTAMP_", strlen("__TIMESTAMP_")));
}

/* clang compiles an interface to an object alone, unless it is asked for more. */
void modules_judge(const struct compiler *compiler, struct command *command, struct plan *plan)
{
    unsigned *wishes = &command->wishes;
    if (compiler->family == COMPILER_GCC && (*wishes & WISH_MODULES))
        *wishes |= WISH_GCC_MODULES;
    else if ((*wishes & WISH_MODULES) && !(*wishes & WISH_EXPLICIT_MODULES))
        verdict_set(plan, PLACE_HOME, "-fmodules may make modules in a shared cache");
    bool makes_modules = *wishes & (WISH_GCC_MODULES | WISH_MODULE_OUTPUT | WISH_MODULE_SCAN);
    for (size_t i = 0; i < command->operands.count; i++)
        makes_modules |= command->operands.items[i].language->role == LANGUAGE_MODULE;
    if (makes_modules && command->product == PRODUCT_OBJECT)
        command->product = PRODUCT_PRECOMPILED;
}

static void allow_module(const char *cwd, const char *dir, const char *name, struct scope *scope)
{
    char *path = path_join(dir, name), *real = resolve_dirs(cwd, path);
    free(inputs_serve(scope, cwd, path));
    if (language_lists_suffix(".gcm .cmi .bmi ", language_suffix(real))) {
        strings_adopt(&scope->outputs, mem_format("%s~", real));
        strings_add(&scope->outputs, real);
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
            allow_module(cwd, dir, file, plan->scope);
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
    if (strchr("|=<", name[0]) || strchr(name, ':') || resolve_kind(cwd, path) == FILE_STREAM) {
        verdict_set(plan, PLACE_HOME_NOW, "talks to the module mapper %s", mapper);
    } else if (resolve_kind(cwd, path) != FILE_REGULAR ||
               file_read(path, LIMIT_COMMAND, &text, NULL)) {
        verdict_set(plan, PLACE_HOME, "module mapper %s is unreadable or too large", name);
    } else {
        char *lines = mem_copy_text(buf_text(&text));
        strings_adopt(&plan->scope->inputs, inputs_serve(plan->scope, cwd, path));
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
    char *dir = path_join(cwd, "gcm.cache"), *real = resolve_path(cwd, dir);
    if (strcmp(real, dir) != 0)
        verdict_set(plan, PLACE_HOME, "gcm.cache is a link");
    scope_grant(plan->scope, dir, REACH_ALL, false);
    plan->scope->module_dir = dir;
    free(real);
}

static bool words_mention_clock(const struct command *command)
{
    for (size_t i = 0; i < command->words[DIALECT_DRIVER].count; i++)
        if (modules_mention_clock(span_of_text(command->words[DIALECT_DRIVER].items[i])))
            return true;
    return false;
}

void modules_plan(const char *cwd, const struct command *command, struct plan *plan)
{
    if (plan->family != COMPILER_GCC || !(command->wishes & WISH_GCC_MODULES))
        return;
    if (!command->module_mapper) {
        plan_repository(cwd, plan);
    } else if (!plan_mapper(cwd, command->module_mapper, plan)) {
        /* CMake compiles all of a C++20 project in this way, even if it has no modules. */
        plan->product = command_product(command);
        return;
    }
    /* The stamp differs from run to run at home too. The audit looks for time macros instead. */
    plan->stamps_modules = !plan->clock_is_fixed && !plan->runs_other_code &&
                           command->product != PRODUCT_SCAN && !words_mention_clock(command);
}
