/* Which variables travel with a compile, and what they mean for it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/compiler/gcc.h"

enum variable_effect {
    WITHHELD,
    SENT,
    SENT_FOR_TERMINAL, /* terminfo looks in ~/.terminfo */
    LISTS_INCLUDES,
    LISTS_SYSTEM_INCLUDES,
    LISTS_DIRS,
    LISTS_PASSES,
    LISTS_LIBRARIES,
    LISTS_LINK_DIRS,
    LISTS_RUN_PATH,
    NAMES_MAPPER,
    RUNS_LOCALLY,
    RUNS_LOCALLY_UNLESS_EMPTY,
    NAMES_SCRATCH, /* the sandbox uses its own /tmp, but a bad value can fail a compile */
};

struct gcc_variable {
    const char *name; /* a prefix, if it ends in '*' */
    enum variable_effect effect;
};

/* The first match counts. */
static const struct gcc_variable variables[] = {
    /* gcc, clang and binutils */
    {"PATH", SENT},
    {"PWD", SENT},
    {"SOURCE_DATE_EPOCH", SENT},
    {"CPATH", LISTS_INCLUDES},
    {"C_INCLUDE_PATH", LISTS_SYSTEM_INCLUDES},
    {"CPLUS_INCLUDE_PATH", LISTS_SYSTEM_INCLUDES},
    {"OBJC_INCLUDE_PATH", LISTS_SYSTEM_INCLUDES},
    {"OBJCPLUS_INCLUDE_PATH", LISTS_SYSTEM_INCLUDES},
    {"COMPILER_PATH", LISTS_PASSES},
    {"GCC_EXEC_PREFIX", LISTS_PASSES},
    {"GCC_*", SENT},
    {"BINUTILS_ROOT", SENT},
    {"COLLECT_AS_OPTIONS", SENT},
    {"LIBRARY_PATH", LISTS_LINK_DIRS},
    {"CXX_MODULE_MAPPER", NAMES_MAPPER},
    {"GNUTARGET", SENT},
    {"POSIXLY_CORRECT", SENT},
    {"CLANG_NO_DEFAULT_CONFIG", SENT},
    {"LIBCLANG_DISABLE_PCH_VALIDATION", SENT},
    {"RC_DEBUG_*", SENT},
    {"SDKROOT", LISTS_DIRS},
    {"MACOSX_DEPLOYMENT_TARGET", SENT},
    {"IPHONEOS_DEPLOYMENT_TARGET", SENT},
    {"TVOS_DEPLOYMENT_TARGET", SENT},
    {"WATCHOS_DEPLOYMENT_TARGET", SENT},
    {"TMPDIR", NAMES_SCRATCH},
    {"TMP", NAMES_SCRATCH},
    {"TEMP", NAMES_SCRATCH},
    {"TEMPDIR", NAMES_SCRATCH},
    {"DEPENDENCIES_OUTPUT", RUNS_LOCALLY},
    {"SUNPRO_DEPENDENCIES", RUNS_LOCALLY},
    {"CCC_*", RUNS_LOCALLY},
    {"CC_PRINT_*", RUNS_LOCALLY},
    {"CC_LOG_*", RUNS_LOCALLY},
    {"QA_OVERRIDE_GCC3_OPTIONS", RUNS_LOCALLY},
    {"FORCE_CLANG_DIAGNOSTICS_CRASH", RUNS_LOCALLY},
    {"AS_SECURE_LOG_FILE", RUNS_LOCALLY},
    /* The loader */
    {"LD_LIBRARY_PATH", LISTS_LIBRARIES},
    {"LD_PRELOAD", RUNS_LOCALLY_UNLESS_EMPTY},
    {"LD_AUDIT", RUNS_LOCALLY_UNLESS_EMPTY},
    {"LD_DEBUG", RUNS_LOCALLY_UNLESS_EMPTY},
    {"LD_PROFILE", RUNS_LOCALLY_UNLESS_EMPTY},
    {"LD_SHOW_AUXV", RUNS_LOCALLY},
    {"LD_TRACE_*", RUNS_LOCALLY},
    /* Locale, iconv, gettext and time */
    {"LANG", SENT},
    {"LANGUAGE", SENT},
    {"LC_*", SENT},
    {"LOCPATH", LISTS_DIRS},
    {"LOCALE_ARCHIVE*", SENT},
    {"NLSPATH", SENT},
    {"GCONV_PATH", LISTS_DIRS},
    {"OUTPUT_CHARSET", SENT},
    {"TZ", SENT},
    {"TZDIR", SENT},
    /* The terminal */
    {"TERM", SENT},
    {"TERM_URLS", SENT},
    {"COLORTERM", SENT},
    {"COLUMNS", SENT},
    {"NO_COLOR", SENT},
    {"TERMINFO", LISTS_DIRS},
    {"TERMINFO_DIRS", LISTS_DIRS},
    {"HOME", SENT_FOR_TERMINAL},
};

/* Linkers, collect2, and lto-wrapper with the make that it runs. */
static const struct gcc_variable link_variables[] = {
    {"LD_RUN_PATH", LISTS_RUN_PATH},
    {"LPATH", LISTS_LINK_DIRS},
    {"LDEMULATION", SENT},
    {"COLLECT_NO_DEMANGLE", SENT},
    {"LLD_VERSION", SENT},
    {"MAKE", SENT},
    {"MAKEFILES", RUNS_LOCALLY_UNLESS_EMPTY},
    {"LLD_REPRODUCE", RUNS_LOCALLY},
    {"LD_STATS", RUNS_LOCALLY},
    {"ELF_PACKAGE_METADATA", SENT}, /* Ubuntu's default for --package-metadata */
    {"MOLD_DEBUG", SENT},
};

static enum variable_effect effect_in(const struct gcc_variable *table, size_t count,
                                      const char *entry)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = table[i].name, *rest = entry;
        for (; *name && *name != '*' && *name == *rest; name++)
            rest++;
        if (*name == '*' || (!*name && *rest == '='))
            return table[i].effect;
    }
    return WITHHELD;
}

static enum variable_effect effect_of(const char *entry, enum product product)
{
    enum variable_effect effect = effect_in(variables, COUNT_OF(variables), entry);
    if (effect == WITHHELD && product == PRODUCT_LINK)
        return effect_in(link_variables, COUNT_OF(link_variables), entry);
    return effect;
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
        enum variable_effect effect = effect_of(entry, command->product);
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
    plan->clock_is_fixed = epoch && *epoch && !epoch[strspn(epoch, "0123456789")] &&
                           compiler->obeys_source_date_epoch && !(command->flags & CC_OTHER_CODE);
}
