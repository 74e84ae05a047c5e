#include "node/wrapper/lto_make.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "node/control/client.h"
#include "node/host/sysinfo.h"
#include "node/preload/environment.h"
#include "node/preload/preload_filter.h"
#include "node/preload/program_names.h"
#include "node/wrapper/build_hooks.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/jobs_flag.h"
#include "toolchain/action/makeflags.h"
#include "toolchain/compiler/compiler.h"

/* The user's own $MAKE. */
#define ENV_REAL_MAKE "MESH_BUILD_MAKE"
#define LARGEST_MAKEFILE (64 * MIB)

/* With -v, gcc prints make's command; with -save-temps, it leaves the makefile. */
static bool may_link_quietly(char **argv)
{
    while (*argv && !word_is_in(*argv, "-c -S -E -v --verbose -Wl,-v -Wl,-debug -save-temps*"))
        argv++;
    return !*argv;
}

static bool is_gcc(const char *program)
{
    struct compiler_cache cache = {0};
    bool found = compiler_identify(&cache, program).family == COMPILER_GCC;
    compiler_cache_free(&cache);
    return found;
}

void lto_make_offer(const char *program, char **argv)
{
    const char *dir = getenv(ENV_BUILD_SYMLINKS), *make = getenv("MAKE");
    const char *setting = getenv("MESH_LINK");
    struct program found;
    if (!dir || !getenv(ENV_BUILD_PRELOAD) || strpbrk(dir, " \t\n'\"\\") ||
        (setting && *setting && !word_is_in(setting, "auto remote")) || !may_link_quietly(argv) ||
        (make && !program_is_named(make, "make gmake")) ||
        program_find(make ? make : "make", &found) || !is_gcc(program))
        return;
    char *path = path_join(dir, LTO_MAKE_NAME);
    if (!access(path, X_OK)) {
        if (make)
            setenv(ENV_REAL_MAKE, make, 1);
        setenv("MAKE", path, 1);
    }
    free(path);
}

/* `-f FILE [-jN] all`. Without -j it uses the job server. */
static bool builds_partitions(struct strings argv)
{
    return (argv.count == 4 || (argv.count == 5 && text_starts_with(argv.items[3], "-j"))) &&
           !strcmp(argv.items[1], "-f") && !strcmp(argv.items[argv.count - 1], "all");
}

/* Newer releases end each line with an option that empties the partition, only to free the disk
 * sooner. A compile on a peer may not change its input. */
static void keep_inputs(const char *makefile)
{
    struct buf text = {0}, kept = {0};
    const char *rest = file_read(makefile, LARGEST_MAKEFILE, &text, NULL) ? "" : buf_text(&text);
    for (const char *option; (option = strstr(rest, "' -truncate '"));
         rest = strchrnul(option, '\n'))
        buf_append(&kept, rest, (size_t)(option + 1 - rest));
    if (kept.size) {
        buf_printf(&kept, "%s", rest);
        file_replace(makefile, buf_span(&kept), 0600, NULL);
    }
    buf_free(&kept);
    buf_free(&text);
}

static void reenter_build(const char *make)
{
    /* A prefix map is not part of what gcc asked for here. */
    static const char *const dropped[] = {ENV_INSIDE, ENV_CALLERS, ENV_BUILD_RECIPES,
                                          "MESH_REPRODUCIBLE"};
    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        unsetenv(dropped[i]);
    char *flags = makeflags_without_jobs(getenv("MAKEFLAGS"));
    setenv("MAKEFLAGS", flags, 1);
    free(flags);
    setenv(ENV_BUILD_LINKING, "1", 1);
    setenv(ENV_BUILD_USE_JOB_SLOTS, "1", 1);
    build_hooks_apply(make);
}

int lto_make_main(char **argv)
{
    struct program make;
    const char *own = getenv(ENV_REAL_MAKE);
    argv[0] = own ? (char *)own : "make";
    if (own)
        setenv("MAKE", own, 1);
    else
        unsetenv("MAKE");
    int error = program_find(argv[0], &make);
    if (error)
        return program_report_error(argv[0], error);
    bool can_wrap =
        builds_partitions(strings_borrow(argv)) && preload_filter_choose(make.path) == HOOK_LIBRARY;
    unsigned jobs = can_wrap ? control_suggested_jobs() : 0;
    /* No peer lends. */
    if (jobs <= sysinfo_cpus())
        return program_exec(make.path, argv);

    char option[16];
    text_format(option, sizeof option, "-j%u", MAX_OF(jobs_flag_fit_limits(jobs), 1));
    keep_inputs(argv[2]);
    reenter_build(make.path);
    return program_exec(make.path, (char *[]){argv[0], "-f", argv[2], option, "all", NULL});
}
