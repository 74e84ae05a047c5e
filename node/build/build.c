#include "node/build/build.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "node/config/flags.h"
#include "node/control/client.h"
#include "node/host/paths.h"
#include "node/host/sysinfo.h"
#include "node/preload/environment.h"
#include "node/preload/preload_filter.h"
#include "node/preload/program_names.h"
#include "node/wrapper/build_hooks.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/group_signals.h"
#include "node/wrapper/guest_node.h"
#include "node/wrapper/job_slot.h"
#include "node/wrapper/jobs_flag.h"
#include "node/wrapper/trust_prompt.h"
#include "node/wrapper/wrapper.h"

static const char usage[] =
    "usage: mesh build [--all-recipes] [--reproducible] [--] COMMAND...\n"
    "\n"
    "Runs a build with its compilers wrapped. A serial build stays serial. Ends with a summary,\n"
    "and with the command's exit status.\n"
    "\n"
    "  --all-recipes   also run make's recipes, ninja's commands and the tests of ctest and Meson\n"
    "                  on the mesh, as `mesh run` would; gives make -j if it has at most one\n"
    "                  goal, so the makefile must be safe for that\n"
    "  --reproducible  keep the project's directory and the time out of objects, so that other\n"
    "                  directories and users can share them; the same as MESH_REPRODUCIBLE=1\n"
    "\n"
    "Example:\n"
    "  mesh build make\n"
    "  mesh build ninja -C build\n"
    "  mesh build cmake --build build\n"
    "  mesh build meson compile -C build\n"
    "  mesh build cargo build --release\n";

/* Build tools change directory, and every wrapper must still mean the same file. */
static void anchor_relative_paths(void)
{
    static const char *const variables[] = {"MESH_LOG", "MESH_HOME", "MESH_ROOT",
                                            PATHS_CONTAINER_VARIABLE};
    char here[LIMIT_PATH];
    if (!getcwd(here, sizeof here))
        return;
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (!value || !value[0])
            continue;
        char *path = path_join(here, value);
        setenv(variables[i], path, 1);
        free(path);
    }
}

/* A wrapper adds nothing to the compiler's messages, so this is the place to say it. */
static void warn_of_mistyped_variables(void)
{
    static const struct {
        const char *name, *values, *effect;
    } variables[] = {
        {"MESH_LINK", "auto remote local home", "links run locally"},
        {"MESH_CACHE", "on shared private off", "the cache is off"},
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i].name);
        if (value && *value && !word_is_in(value, variables[i].values))
            fprintf(stderr, "mesh: warning: %s=%s is unknown, so %s; use one of: %s\n",
                    variables[i].name, value, variables[i].effect, variables[i].values);
    }
}

static int prepare_and_run(char **argv)
{
    struct program program;
    struct err err;
    environment_leave_build();
    anchor_relative_paths();
    paths_forget_foreign_home();
    warn_of_mistyped_variables();
    bool needs_wrapper = name_is_compiler(path_name(argv[0])) || program_is_mesh_itself(argv[0]);
    int error = needs_wrapper ? 0 : program_find(argv[0], &program);
    if (error)
        return program_report_error(argv[0], error);

    trust_prompt_if_needed();
    if (!environment_mesh_is_off())
        guest_node_prepare(getenv(ENV_BUILD_RECIPES));
    /* So that the wrappers need not each find out that they are in a container. */
    if (paths_container_socket() && !getenv(PATHS_CONTAINER_VARIABLE))
        setenv(PATHS_CONTAINER_VARIABLE, paths_container_socket(), 1);
    struct strings command = {0};
    if (needs_wrapper || program.is_ccache) {
        if (!program_own_path(program.path))
            return program_report_error("/proc/self/exe", errno);
        strings_add(&command, "mesh");
    }
    bool is_wrapped = !build_hooks_install(program.path, &err);
    if (!is_wrapped)
        fprintf(stderr, "mesh: warning: some compilers may not be wrapped: %s\n", err.text);
    /* Only the hooks keep the mesh's many jobs from all running on this PC at once. */
    bool uses_mesh = is_wrapped && !environment_mesh_is_off() &&
                     preload_filter_choose(program.path) == HOOK_LIBRARY;
    bool may_overload =
        jobs_flag_apply(argv, uses_mesh ? control_suggested_jobs : sysinfo_cpus, &command);
    if (may_overload && uses_mesh)
        setenv(ENV_BUILD_USE_JOB_SLOTS, "1", 1);
    if (may_overload && uses_mesh && program_is_named(argv[0], "cargo"))
        job_slot_start_server();
    group_signals_watch(argv);
    int status = build_run_monitored(program.path, command.items);
    group_signals_stop();
    strings_free(&command);
    return status;
}

int build_main(int argc, char **argv)
{
    bool is_reproducible = false, has_all_recipes = false, wants_help = false;
    const struct flag flags[] = {{"reproducible", .is_given = &is_reproducible},
                                 {"all-recipes", .is_given = &has_all_recipes},
                                 {"help", .is_given = &wants_help},
                                 {"h", .is_given = &wants_help},
                                 {0}};
    struct err err;
    int count = flags_parse(argc, argv, flags, FLAGS_THEN_COMMAND, FLAGS_GO_AFTER, &err);
    if (wants_help)
        return fputs(usage, stdout) < 0;
    if (count <= 0) {
        fprintf(stderr, "mesh build: %s\n",
                count ? err.text : "name a command, as in: mesh build make");
        return STATUS_USAGE;
    }
    if (is_reproducible)
        setenv("MESH_REPRODUCIBLE", "1", 1);
    if (has_all_recipes)
        setenv(ENV_BUILD_RECIPES, "1", 1);
    return prepare_and_run(argv + 1);
}
