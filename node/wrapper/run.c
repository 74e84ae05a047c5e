/* mesh run: any command on a peer. */
#include <stdio.h>

#include "node/config/flags.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/trust_prompt.h"
#include "node/wrapper/wrapper.h"

static const char usage[] =
    "usage: mesh run [--cache] [--] COMMAND...\n"
    "\n"
    "Runs a command on a peer, and brings back its output, its exit status and its changes to\n"
    "the project. It runs here instead if no peer lends, or if it needs the network, typed\n"
    "input, a secret variable or files outside the project; MESH_LOG=FILE records why.\n"
    "\n"
    "  --cache  reuse the result while the command, its variables and the files that it read\n"
    "           stay the same\n"
    "\n"
    "Example:\n"
    "  mesh run python3 simulate.py --steps 1000\n"
    "  mesh run sh -c 'sort big.csv | gzip > sorted.csv.gz'\n";

int run_main(int argc, char **argv)
{
    struct run_options options = {0};
    bool wants_help = false;
    const struct flag flags[] = {{"cache", .is_given = &options.uses_cache},
                                 {"help", .is_given = &wants_help},
                                 {"h", .is_given = &wants_help},
                                 {0}};
    struct err err;
    int count = flags_parse(argc, argv, flags, FLAGS_THEN_COMMAND, FLAGS_GO_AFTER, &err);
    if (wants_help)
        return fputs(usage, stdout) < 0;
    if (count <= 0) {
        fprintf(stderr, "mesh run: %s\n",
                count ? err.text : "name a command, as in: mesh run python3 simulate.py");
        return STATUS_USAGE;
    }
    char **command = argv + 1;
    struct program program;
    if (program_is_mesh_itself(command[0]))
        return program_exec(command[0], command);
    int error = program_find(command[0], &program);
    if (error)
        return program_report_error(command[0], error);
    trust_prompt_if_needed();
    return wrapper_run_generic(program.path, command, &options);
}
