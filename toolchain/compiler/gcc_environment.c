/* Which variables are sent with a compile, and what they mean for it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/compiler/gcc.h"
#include "toolchain/compiler/preloads.h"

enum variable_effect {
    WITHHELD,
    SENT,
    SENT_FOR_TERMINAL, /* terminfo looks in ~/.terminfo */
    LISTS_INCLUDES,
    LISTS_SYSTEM_INCLUDES,
    LISTS_DIRS,
    LISTS_PASSES,
    LISTS_LIBRARIES,
    LISTS_PRELOADS,
    LISTS_LINK_DIRS,
    LISTS_RUN_PATH,
    NAMES_MAPPER,
    RUNS_LOCALLY,
    RUNS_LOCALLY_UNLESS_EMPTY,
    NAMES_SCRATCH, /* the sandbox uses its own /tmp, but a bad value can fail a compile */
};

struct gcc_variables {
    enum variable_effect effect;
    const char *names; /* a word list; NULL ends a table */
};

/* The first match counts. */
static const struct gcc_variables variables[] = {
    /* gcc, clang and binutils */
    {LISTS_INCLUDES, "CPATH"},
    {LISTS_SYSTEM_INCLUDES,
     "C_INCLUDE_PATH CPLUS_INCLUDE_PATH OBJC_INCLUDE_PATH OBJCPLUS_INCLUDE_PATH"},
    {LISTS_PASSES, "COMPILER_PATH GCC_EXEC_PREFIX"},
    {LISTS_LINK_DIRS, "LIBRARY_PATH"},
    {LISTS_DIRS, "SDKROOT"},
    {NAMES_MAPPER, "CXX_MODULE_MAPPER"},
    {NAMES_SCRATCH, "TMPDIR TMP TEMP TEMPDIR"},
    {SENT,
     "PATH PWD SOURCE_DATE_EPOCH GCC_* BINUTILS_ROOT COLLECT_AS_OPTIONS GNUTARGET POSIXLY_CORRECT "
     "CLANG_NO_DEFAULT_CONFIG LIBCLANG_DISABLE_PCH_VALIDATION RC_DEBUG_* MACOSX_DEPLOYMENT_TARGET "
     "IPHONEOS_DEPLOYMENT_TARGET TVOS_DEPLOYMENT_TARGET WATCHOS_DEPLOYMENT_TARGET"},
    {RUNS_LOCALLY, "DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES CCC_* CC_PRINT_* CC_LOG_* "
                   "QA_OVERRIDE_GCC3_OPTIONS FORCE_CLANG_DIAGNOSTICS_CRASH AS_SECURE_LOG_FILE"},
    /* Nix's gcc leaves the hashes of that directory out of __FILE__, and Guix's cross compilers
     * have paths of their own. */
    {SENT, "NIX_STORE"},
    {LISTS_INCLUDES, "CROSS_CPATH"},
    {LISTS_SYSTEM_INCLUDES, "CROSS_C_INCLUDE_PATH CROSS_CPLUS_INCLUDE_PATH CROSS_OBJC_INCLUDE_PATH "
                            "CROSS_OBJCPLUS_INCLUDE_PATH"},
    {LISTS_LINK_DIRS, "CROSS_LIBRARY_PATH"},
    /* The loader */
    {LISTS_LIBRARIES, "LD_LIBRARY_PATH"},
    {LISTS_PRELOADS, "LD_PRELOAD"},
    {RUNS_LOCALLY_UNLESS_EMPTY, "LD_AUDIT LD_DEBUG LD_PROFILE"},
    {RUNS_LOCALLY, "LD_SHOW_AUXV LD_TRACE_*"},
    /* Locale, iconv, gettext and time */
    {SENT, "LANG LANGUAGE LC_* LOCALE_ARCHIVE* NLSPATH OUTPUT_CHARSET TZ TZDIR"},
    {LISTS_DIRS, "LOCPATH GUIX_LOCPATH GCONV_PATH"},
    /* The terminal */
    {SENT, "TERM TERM_URLS COLORTERM COLUMNS NO_COLOR"},
    {LISTS_DIRS, "TERMINFO TERMINFO_DIRS"},
    {SENT_FOR_TERMINAL, "HOME"},
    {0},
};

/* Linkers, collect2, and lto-wrapper with the make that it runs. */
static const struct gcc_variables link_variables[] = {
    {LISTS_RUN_PATH, "LD_RUN_PATH"},
    {LISTS_LINK_DIRS, "LPATH"},
    {SENT, "LDEMULATION COLLECT_NO_DEMANGLE LLD_VERSION MAKE MOLD_DEBUG"},
    {SENT, "ELF_PACKAGE_METADATA"}, /* Ubuntu's default for --package-metadata */
    {RUNS_LOCALLY_UNLESS_EMPTY, "MAKEFILES"},
    {RUNS_LOCALLY, "LLD_REPRODUCE LD_STATS"},
    {0},
};

static enum variable_effect effect_in(const struct gcc_variables *row, const char *name,
                                      size_t length)
{
    while (row->names && !word_part_is_in(name, length, row->names))
        row++;
    return row->effect;
}

static void add_named_dirs(struct gcc_command *command, enum variable_effect effect,
                           const char *value)
{
    if (effect == LISTS_INCLUDES)
        gcc_add_dirs(&command->includes[INCLUDE_PLAIN], value);
    else if (effect == LISTS_SYSTEM_INCLUDES)
        gcc_add_dirs(&command->includes[INCLUDE_SYSTEM], value);
    else if (effect == LISTS_DIRS || effect == LISTS_PASSES)
        gcc_add_dirs(&command->dirs, value);
    else if (effect == LISTS_LIBRARIES)
        gcc_add_dirs(&command->tool_dirs, value);
    else if (effect == LISTS_LINK_DIRS)
        gcc_add_dirs(&command->linking.dirs, value);
    else if (effect == LISTS_RUN_PATH)
        gcc_add_dirs(&command->linking.run_paths, value);
    else if (effect == NAMES_MAPPER && *value && !command->module_mapper)
        command->module_mapper = value;
    else if (effect == SENT_FOR_TERMINAL)
        strings_adopt(&command->dirs, path_join(value, ".terminfo"));
    if (effect == LISTS_PASSES)
        command->flags |= CC_OTHER_CODE;
}

void gcc_sort_environment(const struct task *task, struct gcc_command *command, struct plan *plan)
{
    /* Without HOME, clang-scan-deps would ask the name service for it. */
    bool needs_home = task->terminals[2].is_terminal || command->scanned_compiler;
    for (size_t i = 0; i < task->env.count; i++) {
        const char *entry = task->env.items[i], *equals = strchr(entry, '=');
        if (!equals)
            continue;
        size_t length = (size_t)(equals - entry);
        enum variable_effect effect = effect_in(variables, entry, length);
        if (effect == WITHHELD && command->product == PRODUCT_LINK)
            effect = effect_in(link_variables, entry, length);
        if (effect == LISTS_PRELOADS)
            effect =
                preloads_judge(&task->env, task->cwd) == PRELOADS_UNKNOWN ? RUNS_LOCALLY : WITHHELD;
        if (effect == RUNS_LOCALLY || (effect == RUNS_LOCALLY_UNLESS_EMPTY && equals[1])) {
            plan_run_locally(plan, PLACE_LOCAL, "%.*s is set", (int)length, entry);
        } else if (effect == NAMES_SCRATCH && equals[1] && access(equals + 1, W_OK | X_OK)) {
            plan_run_locally(plan, PLACE_LOCAL, "%.*s is not a writable directory", (int)length,
                             entry);
        } else if (effect == WITHHELD || effect == NAMES_SCRATCH ||
                   effect == RUNS_LOCALLY_UNLESS_EMPTY ||
                   (effect == SENT_FOR_TERMINAL && !needs_home)) {
            strings_adopt(&plan->withheld, mem_copy_bytes(entry, length));
        } else {
            strings_add(&plan->env, entry);
            add_named_dirs(command, effect, equals + 1);
        }
    }
}

/* Whether glibc, asked for the local time, looks for a file that is plainly a time zone's. */
static bool zone_file_is_evident(const char *zone, const char *dir)
{
    if (!strcmp(zone, ":") || strstr(zone, ".."))
        return false;
    zone += zone[0] == ':';
    if (zone[0] == '/')
        return !strcmp(zone, "/etc/localtime") || strstr(zone, "/zoneinfo/");
    return !dir || !*dir || strstr(dir, "/zoneinfo");
}

void gcc_judge_clock(const struct compiler *compiler, const struct gcc_command *command,
                     struct plan *plan)
{
    const char *zone = strings_value(&plan->env, "TZ");
    if (zone &&
        !(compiler->uses_glibc && zone_file_is_evident(zone, strings_value(&plan->env, "TZDIR"))))
        plan_run_locally(plan, PLACE_LOCAL, "with TZ=%s this compiler could read the clock unseen",
                         zone);
    const char *epoch = strings_value(&plan->env, "SOURCE_DATE_EPOCH");
    /* gfortran's preprocessor ignores it. */
    plan->clock_is_fixed = !plan->is_fortran && epoch && *epoch &&
                           !epoch[strspn(epoch, "0123456789")] &&
                           compiler->obeys_source_date_epoch && !(command->flags & CC_OTHER_CODE);
}
