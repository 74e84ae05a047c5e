#include "node/cli/commands.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"
#include "node/build/build.h"
#include "node/cli/doctor.h"
#include "node/cli/stats.h"
#include "node/cli/top.h"
#include "node/cli/tray.h"
#include "node/config/units.h"
#include "node/control/client.h"
#include "node/wrapper/run.h"

const struct cli_command commands_table[] = {
    {"up", command_up, "[CODE] [FLAG...]", "start this PC's node",
     "Joins the mesh on this network, or founds one. CODE, from `mesh invite`, joins a mesh\n"
     "whose door is shut. The node keeps the key, so the code is needed only once.",
     "mesh up --slots 2"},
    {"down", command_down, "", "stop the node",
     "Returns once the node is gone. The key is kept, so `mesh up` rejoins the same mesh.",
     "mesh down"},
    {"leave", command_leave, "", "stop the node and forget the mesh's key",
     "The next `mesh up` looks for a mesh afresh.", "mesh leave"},
    {"pause", command_pause, "[--for DURATION]", "stop lending this PC",
     "Others' tasks stop at once and finish elsewhere; your own builds still borrow. The pause\n"
     "lasts until `mesh resume` or for DURATION, such as 45m or 2h, even if the node restarts.",
     "mesh pause --for 1h"},
    {"resume", command_resume, "", "lend this PC again",
     "Ends a pause, and says if something else keeps the PC from lending.", "mesh resume"},
    {"tray", command_tray, "", "show an icon and a menu in the desktop's panel",
     "The icon shows whether this PC is idle, lending, borrowing or paused. Its menu pauses\n"
     "lending, chooses the policy and opens the door.",
     "mesh tray &"},
    {"build", build_main, "COMMAND...", "run make, ninja or cmake --build on the mesh", NULL, NULL},
    {"run", run_main, "COMMAND...", "run any command on a peer", NULL, NULL},
    {"each", command_each, "COMMAND...", "run a command on every peer", NULL, NULL},
    {"status", command_status, "[--json]", "list the nodes of the mesh",
     "Fails if no node is running on this PC.", "mesh status --json"},
    {"top", command_top, "[--json]", "watch every PC and its cores, live",
     "Shows each PC's owner, priority, load, traffic, cache hits and a lane for each core. Only\n"
     "your own file names appear. q quits. With --json, or into a pipe, it prints one snapshot.",
     "mesh top"},
    {"stats", command_stats, "[--since DURATION] [--json]", "add up what the mesh has done",
     "Asks every node for its history of the last DURATION (default: 1d): tasks, CPU time lent,\n"
     "borrowed and saved, cache hits, durations, and used against idle time. A PC that does not\n"
     "answer within 2 seconds is named as missing.",
     "mesh stats --since 7d"},
    {"jobs", command_jobs, "", "print the -j that suits the mesh now",
     "With no node or no peers, that is the number of this PC's cores.",
     "make -j\"$(mesh jobs)\" CC=\"mesh cc\""},
    {"cache", command_cache, "[trim [SIZE] | clear] [--json]",
     "show, trim or clear this PC's cache",
     "Works with or without a node. Other PCs keep their copies.\n\n"
     "  trim    remove the results used longest ago, down to SIZE (default: the cache-size "
     "setting)\n"
     "  clear   remove them all",
     "mesh cache trim 500M"},
    {"why", command_why, "[FILE] [--json]", "explain where the last build's tasks ran",
     "Says why each stayed home or missed the cache, and what would help. With no FILE, groups\n"
     "them by cause and says what limited the build. Works after the node has stopped.",
     "mesh why src/parser.c"},
    {"trace", command_trace, "[--html [FILE]]", "show the last build as a timeline",
     "Prints Trace Event JSON, for Perfetto or Trace Compass, with a track for each core.\n\n"
     "  --html   write one page instead, with CPU use and what limited the build: to FILE, else\n"
     "           to stdout, or to mesh-trace.html if that is a terminal",
     "mesh trace --html build.html"},
    {"doctor", command_doctor, "[--json]", "check this PC and its network, and say what to mend",
     "Checks the settings, key and door, the peers' ports and this PC's, multicast, the firewall,\n"
     "the kernel, the sandbox, AppArmor, priorities, activity sources, memory and disk. Fails if\n"
     "something is broken. With no node running, it sends nothing on the network.",
     "mesh doctor"},
    {"invite", command_invite, "[--open | --close | --guest [NAME] [--for DURATION]]",
     "print a join code, or work the door",
     "Whoever has the code can join with `mesh up CODE`, so pass it on privately.\n\n"
     "  --open    also open the door: for 15 minutes, `mesh up` on this network needs no code\n"
     "  --close   shut the door now, and print no code\n"
     "  --guest   print a code that only borrows, under NAME, for DURATION (default: 8h)",
     "ssh other-pc mesh up \"$(mesh invite)\""},
    {"trust", command_trust, "[--yes | --remove] [NAME...] [--json]",
     "choose which PCs get your source",
     "Where a mesh has had a door, only PCs that you accept work for you. This lists the new ones\n"
     "and asks. NAME, or a fingerprint, asks about that PC alone, even one that you refused.\n\n"
     "  --yes      accept without asking, for scripts\n"
     "  --remove   strike these PCs off: they get no more work, and their results are not used\n"
     "  --json     only list the PCs",
     "mesh trust --remove pc7"},
    {"rekey", command_rekey, "[--without NAME]...", "give the live members a new key",
     "Shuts the door, and voids join codes and guest tickets. PCs that are off must rejoin by\n"
     "code.\n\n"
     "  --without NAME   leave this member out, and drop its cached results; an id will do too",
     "mesh rekey --without pc7"},
    {"explore", command_explore, "[ssh HOST... | SCHEDULER -n N | --release] [FLAG...]",
     "start nodes on other machines",
     "They lend to this PC alone, and leave when its node stops. With no arguments, lists them.\n\n"
     "  ssh HOST... [-- OPTION...]     one on each host, through your ssh with those options\n"
     "  slurm -n N [-- OPTION...]      N Slurm jobs, with those options for sbatch\n"
     "  NAME -n N [-- OPTION...]       N jobs, by explore.NAME.submit in the settings file\n"
     "  --slots N, --memory SIZE       the most that each lends\n"
     "  --wait DURATION                how long to wait for jobs to start (default: 10s)\n"
     "  --release [TARGET...]          let all go, or these hosts, jobs or schedulers\n"
     "  --json                         list them as JSON",
     "mesh explore slurm -n 4 -- --cpus-per-task=16 --time=2:00:00"},
    {"keygen", command_keygen, "", "print a new key, for `mesh up --key-file`",
     "Nodes with the same key file form a mesh that has no door.",
     "(umask 077; mesh keygen > room.key) && mesh up --key-file room.key"},
    {"help", command_help, "[COMMAND]", "explain a command", "With no COMMAND, lists them all.",
     "mesh help up"},
    {"version", command_version, "", "print the version", "`mesh --version` does the same.",
     "mesh version"},
    {0},
};

const struct cli_command *commands_find(const char *name)
{
    for (const struct cli_command *command = commands_table; command->name; command++)
        if (!strcmp(name, command->name))
            return command;
    return NULL;
}

int cli_complain(int status, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    text_make_printable(text);
    fprintf(stderr, "mesh: %s\n", text);
    return status;
}

int cli_request_failed(const struct err *err)
{
    return cli_complain(EXIT_FAILURE, "%s%s", err->text,
                        err->number == ENOENT ? "; start one with `mesh up`" : "");
}

int command_refuse_argument(const char *command, const char *argument)
{
    return cli_complain(EXIT_USAGE, "%s '%s'; see `mesh help %s`",
                        argument[0] == '-' ? "unknown flag" : "unexpected argument", argument,
                        command);
}

int command_take_duration(int argc, char **argv, int *index, uint32_t most, uint32_t *seconds)
{
    struct err err;
    const char *value;
    if (text_starts_with(argv[*index], "--for="))
        value = argv[*index] + strlen("--for=");
    else if (strcmp(argv[*index], "--for") != 0)
        return 0;
    else if (*index + 1 < argc)
        value = argv[++*index];
    else
        return cli_complain(-1, "--for needs a value, such as 45m or 2h");
    if (units_parse_seconds(value, 1, most, seconds, &err))
        return cli_complain(-1, "--for: %s", err.text);
    return 1;
}

int cli_connect(struct err *err)
{
    int fd = control_connect(err);
    return fd < 0 && err->number == ENOENT ? control_connect_lender(err) : fd;
}
