#include "node/wrapper/wrapper.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"
#include "node/proto/invocation.h"
#include "node/wrapper/build_hooks.h"
#include "node/wrapper/child.h"
#include "node/wrapper/driver.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/job_slot.h"
#include "node/wrapper/lto_make.h"
#include "node/wrapper/reproducible.h"
#include "node/wrapper/traced_run.h"
#include "toolchain/compiler/compiler.h"
#include "toolchain/compiler/rustc.h"

static void log_end(struct task_log_entry *record, uint64_t started_ms, int status)
{
    record->event.ms = clock_ms() - started_ms;
    record->event.status = status;
    if (!record->event.node[0] && task_log_path())
        gethostname(record->event.node, sizeof record->event.node - 1);
    submit_report_end(record);
    task_log_write(record);
}

static void note_if_compiler(const char *path)
{
    if (name_is_compiler(path_name(path)) ||
        !strcmp(path_name(path), program_invocation_short_name))
        program_note_caller(path);
}

/* A query is over at once, and whoever writes to a compiler's input may hold the only slot. */
static bool must_not_wait(char **argv)
{
    for (size_t i = 1; argv[i]; i++)
        if (!strcmp(argv[i], "/dev/stdin") ||
            (!strcmp(argv[i], "-") && strcmp(argv[i - 1], "-o") != 0))
            return true;
    return argv[1] && argv[1][0] == '-' && !argv[2] && name_is_compiler(path_name(argv[0]));
}

/* Runs the command to its end, if the node has asked for a report of that and it can be made. */
static bool run_and_report(const char *path, struct task_log_entry *record, struct child *child)
{
    if (record->early.path)
        return !rustc_output_rerun(&record->early, path, record->argv, child);
    if (record->comparison.result.bytes.size)
        return !verify_run_comparison(&record->comparison, record->node_fd, path, record->argv,
                                      child);
    return record->must_trace &&
           !traced_run_compile(record->node_fd, path, record->argv, record->is_probe, child);
}

static int run_locally(const char *path, struct task_log_entry *record, struct streams *streams,
                       uint64_t started_ms)
{
    struct child child;
    struct err err;
    bool takes_slot = !environment_mesh_is_off();
    /* The build's -j may have been meant for the whole mesh. */
    if (takes_slot)
        job_slot_acquire(!record->has_core && !record->is_test && !must_not_wait(record->argv));
    setenv(ENV_INSIDE, "1", 1);
    if (rustc_is_named(path))
        job_slot_use_server();
    note_if_compiler(path);
    if (takes_slot && !record->is_generic && !record->comparison.result.bytes.size)
        lto_make_offer(path, record->argv);
    if (streams && rerun_is_needed(streams)) {
        if (rerun_run(streams, path, record->argv, &child, &err)) {
            fprintf(stderr, "mesh: %s\n", err.text);
            return STATUS_NOT_EXECUTABLE;
        }
    } else if (!run_and_report(path, record, &child)) {
        bool must_outlast = task_log_path() || (takes_slot && job_slot_is_owed());
        if (!must_outlast || child_start(&child, path, record->argv, false, NULL, NULL, NULL))
            return program_exec(path, record->argv);
        while (!child.has_ended)
            child_wait(&child, -1);
    }
    log_end(record, started_ms, child_status(&child));
    if (takes_slot)
        job_slot_give_back();
    return child_end_alike(&child);
}

/* `options` and `streams` are NULL for a compile. */
static int run(const char *path, struct task_log_entry *record, const struct run_options *options,
               struct streams *streams, uint64_t started_ms)
{
    bool is_done = false;
    if (environment_mesh_is_off()) {
        text_copy(record->event.reason, sizeof record->event.reason, "MESH=off");
    } else {
        job_slot_borrow();
        is_done =
            options ? submit_generic(path, options, streams, record) : submit_compile(path, record);
    }
    if (!is_done && streams && streams->is_open) {
        streams_release_signals(streams);
        streams_restart(streams);
    }
    task_log_report(record);
    if (!is_done)
        return run_locally(path, record, streams, started_ms);
    log_end(record, started_ms, record->event.status);
    job_slot_give_back();
    return record->event.status;
}

int wrapper_run_generic(const char *path, char **argv, const struct run_options *options)
{
    struct task_log_entry record = {.event.is_recipe = options->is_recipe,
                                    .argv = argv,
                                    .is_generic = true,
                                    .is_test = options->timeout_ms};
    struct streams streams = {0};
    environment_leave_build();
    if (getenv(ENV_INSIDE))
        return program_exec(path, argv);
    int status = run(path, &record, options, &streams, clock_ms());
    streams_close(&streams);
    if (!streams.end_signal)
        return status;
    return child_end_alike(&(struct child){.wait_status = W_EXITCODE(0, streams.end_signal)});
}

/* ccache answers what it can, and hands the other compiles back to the wrapper. */
static void become_ccache_prefix(void)
{
    char own[LIMIT_PATH];
    /* By path: ccache's own search passes over mesh when the compiler is a symlink to it. */
    const char *prefix = getenv("CCACHE_PREFIX");
    if ((!prefix || !strcmp(prefix, "mesh")) && program_own_path(own) && !strchr(own, ' '))
        setenv("CCACHE_PREFIX", own, 1);
}

/* A driver has no line of the log, unless it starts no compiler that has one. */
static int run_driver(const char *path, struct task_log_entry *record, uint64_t started_ms)
{
    struct child child;
    bool has_compiled;
    program_note_caller(path);
    if (environment_mesh_is_off() || getenv(ENV_INSIDE) || job_slot_is_in_driver() ||
        !driver_run(path, record->argv, &child, &has_compiled))
        return program_exec(path, record->argv);
    if (!has_compiled && !WIFSIGNALED(child.wait_status)) {
        child_release(&child);
        environment_leave_build();
        text_format(record->event.reason, sizeof record->event.reason,
                    "%s is no compiler that mesh knows, and started none", path);
        submit_after_local_run(path, record);
        task_log_report(record);
        log_end(record, started_ms, child_status(&child));
    }
    return child_end_alike(&child);
}

/* With MESH=off, a driver's compile needs a wrapper only to be made reproducible. */
static bool may_follow_driver(char **argv)
{
    if (getenv(ENV_INSIDE))
        return getenv(ENV_BUILD_PREDICTIONS);
    return (!environment_mesh_is_off() || environment_is_reproducible()) && !must_not_wait(argv);
}

/* Below a driver in a dry run. False if there is none, or the command is no compile. */
static bool predict(char *path, char **argv)
{
    char cwd[LIMIT_PATH];
    const char *fd = getenv(ENV_BUILD_PREDICTIONS);
    if (!fd || !command_compiles(argv) || !getcwd(cwd, sizeof cwd))
        return false;
    argv = environment_is_reproducible() ? reproducible_apply(path, argv) : argv;
    if (!environment_mesh_is_off())
        invocation_send(&(struct invocation){cwd, path, .argv = strings_borrow(argv)},
                        (int)strtol(fd, NULL, 10));
    return true;
}

/* It chooses a toolchain and sets its variables. The hooks then catch the rustc that it starts. */
static bool is_rustup_proxy(const char *path)
{
    struct stat proxy, rustup;
    if (strcmp(path_name(path), "rustc") != 0)
        return false;
    char *beside = mem_format("%.*srustup", (int)(path_name(path) - path), path);
    bool is_proxy = !stat(path, &proxy) && !stat(beside, &rustup) && file_is_same(&proxy, &rustup);
    free(beside);
    return is_proxy;
}

int wrapper_main(char **argv)
{
    uint64_t started_ms = clock_ms();
    while (argv[0] && argv[1] && program_is_mesh_itself(argv[0]))
        argv++;
    if (!argv[0] || program_is_mesh_itself(argv[0])) {
        fputs("mesh: name a compiler, as in: mesh cc -c hello.c\n", stderr);
        return STATUS_USAGE;
    }
    bool is_build_tool = name_is_build_tool(path_name(argv[0])) ||
                         name_looks_up_compilers(program_invocation_short_name);
    environment_leave_build();

    struct program program;
    struct task_log_entry record = {.argv = argv};
    int error = program_find(argv[0], &program);
    if (error) {
        int status = program_report_error(argv[0], error);
        text_format(record.event.reason, sizeof record.event.reason, "cannot run it: %s",
                    strerror(error));
        log_end(&record, started_ms, status);
        return status;
    }
    /* gcc and clang find their own files by looking argv[0] up along PATH. */
    char *typed = argv[0];
    if (program.was_behind_wrapper)
        argv[0] = program.path;
    if (program.is_ccache)
        become_ccache_prefix();

    if (is_rustup_proxy(program.path) && !getenv(ENV_INSIDE)) {
        build_hooks_install(program.path, NULL);
        return program_exec(program.path, argv);
    }
    if (!is_build_tool && !program.is_ccache && may_follow_driver(argv) &&
        driver_is_likely(program.path, argv) && build_hooks_apply_to_driver(program.path))
        return run_driver(program.path, &record, started_ms);
    driver_take_over(argv);
    if (!is_build_tool && predict(program.path, argv))
        return 0;

    /* A command that only starts compilers takes no core and no line of the log: they do. One
     * inside another wrapped command is part of that. */
    bool stands_aside = is_build_tool || program.is_ccache || getenv(ENV_INSIDE);
    if (is_build_tool && !environment_mesh_is_off() && !getenv(ENV_INSIDE))
        build_hooks_apply(program.path);
    else if (stands_aside && !is_build_tool)
        note_if_compiler(program.path);
    if (!stands_aside && environment_is_reproducible())
        record.argv = reproducible_apply(program.path, argv);
    int status = stands_aside ? program_exec(program.path, argv)
                              : run(program.path, &record, NULL, NULL, started_ms);
    argv[0] = typed;
    rustc_output_free(&record.early);
    return status;
}
