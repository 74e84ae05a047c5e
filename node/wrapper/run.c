#include "node/wrapper/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/str.h"
#include "node/preload/environment.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/job_slot.h"
#include "node/wrapper/trust_prompt.h"
#include "node/wrapper/wrapper.h"

#define STATUS_USAGE 2

static const char usage[] =
    "usage: mesh run [--cache] [--] COMMAND...\n"
    "\n"
    "Runs a command on a peer, and brings home its output, its exit status and its changes to\n"
    "the project. It runs here instead if no peer lends, or if it needs the network, typed\n"
    "input, a secret variable or files outside the project; MESH_LOG=FILE records why.\n"
    "\n"
    "  --cache  reuse the result while the command, its variables and the files that it read\n"
    "           stay the same\n"
    "\n"
    "Example:\n"
    "  mesh run python3 simulate.py --steps 1000\n"
    "  mesh run sh -c 'sort big.csv | gzip > sorted.csv.gz'\n";

int run_generic(const char *path, char **argv, const struct run_options *options)
{
    uint64_t started_ms = clock_ms();
    struct task_log_entry record = {
        .argv = argv, .event.is_recipe = options->is_recipe, .is_generic = true};
    struct streams streams = {0};
    bool done = false;
    environment_leave_build();
    if (getenv(ENV_INSIDE))
        return program_exec(path, argv);
    if (environment_mesh_is_off()) {
        text_copy(record.event.reason, sizeof record.event.reason, "MESH=off");
    } else {
        job_slot_borrow();
        done = submit_generic(path, options, &streams, &record);
    }
    int status = wrapper_finish_generic(path, &record, done, &streams, started_ms);
    streams_close(&streams);
    return status;
}

int run_main(int argc, char **argv)
{
    struct run_options options = {0};
    int at = 1;
    for (bool is_last = false; !is_last && at < argc && argv[at][0] == '-'; at++) {
        is_last = !strcmp(argv[at], "--");
        if (!strcmp(argv[at], "--help") || !strcmp(argv[at], "-h")) {
            fputs(usage, stdout);
            return 0;
        }
        if (!strcmp(argv[at], "--cache")) {
            options.uses_cache = true;
        } else if (!is_last) {
            fprintf(stderr, "mesh run: unknown option %s; the command's own options go after it\n",
                    argv[at]);
            return STATUS_USAGE;
        }
    }
    if (at == argc) {
        fputs("mesh run: name a command, as in: mesh run python3 simulate.py\n", stderr);
        return STATUS_USAGE;
    }
    struct program program;
    if (program_is_mesh_itself(argv[at]))
        return program_exec(argv[at], argv + at);
    int error = program_find(argv[at], &program);
    if (error)
        return program_report_error(argv[at], error);
    trust_prompt_if_needed();
    return run_generic(program.path, argv + at, &options);
}
