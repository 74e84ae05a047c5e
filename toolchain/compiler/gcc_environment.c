#include "toolchain/compiler/plan_environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/compiler/plan_reason.h"

enum effect {
    WITHHELD,
    TRAVELS,
    TRAVELS_TO_TERMINAL, /* terminfo looks in ~/.terminfo */
    LISTS_INCLUDES,
    LISTS_SYSTEM_INCLUDES,
    LISTS_DIRS,
    LISTS_PASSES,
    LISTS_LIBRARIES,
    LISTS_LINK_DIRS,
    LISTS_RUN_PATH,
    NAMES_MAPPER,
    STAYS_HOME,
    STAYS_HOME_UNLESS_EMPTY,
    NAMES_SCRATCH, /* the sandbox uses its own /tmp, but a bad value can fail a compile */
};

struct variable {
    const char *name; /* a prefix, if it ends in '*' */
    enum effect effect;
};

/* The first match counts. */
static const struct variable variables[] = {
    /* gcc, clang and binutils */
    {"PATH", TRAVELS},
    {"PWD", TRAVELS},
    {"SOURCE_DATE_EPOCH", TRAVELS},
    {"CPATH", LISTS_INCLUDES},
    {"C_INCLUDE_PATH", LISTS_SYSTEM_INCLUDES},
    {"CPLUS_INCLUDE_PATH", LISTS_SYSTEM_INCLUDES},
    {"OBJC_INCLUDE_PATH", LISTS_SYSTEM_INCLUDES},
    {"OBJCPLUS_INCLUDE_PATH", LISTS_SYSTEM_INCLUDES},
    {"COMPILER_PATH", LISTS_PASSES},
    {"GCC_EXEC_PREFIX", LISTS_PASSES},
    {"GCC_*", TRAVELS},
    {"BINUTILS_ROOT", TRAVELS},
    {"COLLECT_AS_OPTIONS", TRAVELS},
    {"LIBRARY_PATH", LISTS_LINK_DIRS},
    {"CXX_MODULE_MAPPER", NAMES_MAPPER},
    {"GNUTARGET", TRAVELS},
    {"POSIXLY_CORRECT", TRAVELS},
    {"CLANG_NO_DEFAULT_CONFIG", TRAVELS},
    {"LIBCLANG_DISABLE_PCH_VALIDATION", TRAVELS},
    {"RC_DEBUG_*", TRAVELS},
    {"SDKROOT", LISTS_DIRS},
    {"MACOSX_DEPLOYMENT_TARGET", TRAVELS},
    {"IPHONEOS_DEPLOYMENT_TARGET", TRAVELS},
    {"TVOS_DEPLOYMENT_TARGET", TRAVELS},
    {"WATCHOS_DEPLOYMENT_TARGET", TRAVELS},
    {"TMPDIR", NAMES_SCRATCH},
    {"TMP", NAMES_SCRATCH},
    {"TEMP", NAMES_SCRATCH},
    {"TEMPDIR", NAMES_SCRATCH},
    {"DEPENDENCIES_OUTPUT", STAYS_HOME},
    {"SUNPRO_DEPENDENCIES", STAYS_HOME},
    {"CCC_*", STAYS_HOME},
    {"CC_PRINT_*", STAYS_HOME},
    {"CC_LOG_*", STAYS_HOME},
    {"QA_OVERRIDE_GCC3_OPTIONS", STAYS_HOME},
    {"FORCE_CLANG_DIAGNOSTICS_CRASH", STAYS_HOME},
    {"AS_SECURE_LOG_FILE", STAYS_HOME},
    /* The loader */
    {"LD_LIBRARY_PATH", LISTS_LIBRARIES},
    {"LD_PRELOAD", STAYS_HOME_UNLESS_EMPTY},
    {"LD_AUDIT", STAYS_HOME_UNLESS_EMPTY},
    {"LD_DEBUG", STAYS_HOME_UNLESS_EMPTY},
    {"LD_PROFILE", STAYS_HOME_UNLESS_EMPTY},
    {"LD_SHOW_AUXV", STAYS_HOME},
    {"LD_TRACE_*", STAYS_HOME},
    /* Locale, iconv, gettext and time */
    {"LANG", TRAVELS},
    {"LANGUAGE", TRAVELS},
    {"LC_*", TRAVELS},
    {"LOCPATH", LISTS_DIRS},
    {"LOCALE_ARCHIVE*", TRAVELS},
    {"NLSPATH", TRAVELS},
    {"GCONV_PATH", LISTS_DIRS},
    {"OUTPUT_CHARSET", TRAVELS},
    {"TZ", TRAVELS},
    {"TZDIR", TRAVELS},
    /* The terminal */
    {"TERM", TRAVELS},
    {"TERM_URLS", TRAVELS},
    {"COLORTERM", TRAVELS},
    {"COLUMNS", TRAVELS},
    {"NO_COLOR", TRAVELS},
    {"TERMINFO", LISTS_DIRS},
    {"TERMINFO_DIRS", LISTS_DIRS},
    {"HOME", TRAVELS_TO_TERMINAL},
};

/* Linkers, collect2, and lto-wrapper with the make that it runs. */
static const struct variable link_variables[] = {
    {"LD_RUN_PATH", LISTS_RUN_PATH},
    {"LPATH", LISTS_LINK_DIRS},
    {"LDEMULATION", TRAVELS},
    {"COLLECT_NO_DEMANGLE", TRAVELS},
    {"LLD_VERSION", TRAVELS},
    {"MAKE", TRAVELS},
    {"MAKEFILES", STAYS_HOME_UNLESS_EMPTY},
    {"LLD_REPRODUCE", STAYS_HOME},
    {"LD_STATS", STAYS_HOME},
    {"ELF_PACKAGE_METADATA", TRAVELS}, /* Ubuntu's default for --package-metadata */
    {"MOLD_DEBUG", TRAVELS},
};

static enum effect effect_in(const struct variable *table, size_t count, const char *entry)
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

static enum effect effect_of(const char *entry, enum product product)
{
    enum effect effect = effect_in(variables, COUNT_OF(variables), entry);
    if (effect == WITHHELD && product == PRODUCT_LINK)
        return effect_in(link_variables, COUNT_OF(link_variables), entry);
    return effect;
}

static void add_named_dirs(struct gcc_command *command, enum effect effect, const char *value)
{
    if (effect == LISTS_INCLUDES)
        command_add_dirs(&command->includes[INCLUDE_PLAIN], value);
    else if (effect == LISTS_SYSTEM_INCLUDES)
        command_add_dirs(&command->includes[INCLUDE_SYSTEM], value);
    else if (effect == LISTS_DIRS || effect == LISTS_PASSES)
        command_add_dirs(&command->dirs, value);
    else if (effect == LISTS_LIBRARIES)
        command_add_dirs(&command->tool_dirs, value);
    else if (effect == LISTS_LINK_DIRS)
        command_add_dirs(&command->linking.dirs, value);
    else if (effect == LISTS_RUN_PATH)
        command_add_dirs(&command->linking.run_paths, value);
    else if (effect == NAMES_MAPPER && *value && !command->module_mapper)
        command->module_mapper = value;
    else if (effect == TRAVELS_TO_TERMINAL)
        strings_adopt(&command->dirs, path_join(value, ".terminfo"));
    if (effect == LISTS_PASSES)
        command->flags |= CC_OTHER_CODE;
}

void environment_sort(const struct task *task, struct gcc_command *command, struct plan *plan)
{
    /* Without HOME, clang-scan-deps would ask the name service for it. */
    bool needs_home = task->terminals[2].is_terminal || command->scanned_compiler;
    for (size_t i = 0; i < task->env.count; i++) {
        const char *entry = task->env.items[i], *equals = strchr(entry, '=');
        if (!equals)
            continue;
        size_t length = (size_t)(equals - entry);
        enum effect effect = effect_of(entry, command->product);
        if (effect == STAYS_HOME || (effect == STAYS_HOME_UNLESS_EMPTY && equals[1])) {
            plan_run_locally(plan, PLACE_LOCAL, "%.*s is set", (int)length, entry);
        } else if (effect == NAMES_SCRATCH && equals[1] && access(equals + 1, W_OK | X_OK)) {
            plan_run_locally(plan, PLACE_LOCAL, "%.*s is not a writable directory", (int)length,
                             entry);
        } else if (effect == WITHHELD || effect == NAMES_SCRATCH ||
                   effect == STAYS_HOME_UNLESS_EMPTY ||
                   (effect == TRAVELS_TO_TERMINAL && !needs_home)) {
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

void environment_judge_clock(const struct compiler *compiler, const struct gcc_command *command,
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
