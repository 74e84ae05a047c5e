#include "node/cli/commands.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "node/build/build.h"

const struct command commands_table[] = {
    {"up", command_up, "[CODE] [FLAG...]", "start this PC's node",
     "Joins the mesh on this network, or founds one. CODE, from `mesh invite`, joins a mesh\n"
     "whose door is shut. The node keeps the key, so the code is needed only once.",
     "mesh up --slots 2"},
    {"down", command_down, "", "stop the node",
     "Returns once the node is gone. The key is kept, so `mesh up` rejoins the same mesh.",
     "mesh down"},
    {"leave", command_leave, "", "stop the node and forget the mesh's key",
     "The next `mesh up` looks for a mesh afresh.", "mesh leave"},
    {"build", build_main, "COMMAND...", "run make, ninja or cmake --build on the mesh", NULL, NULL},
    {"status", command_status, "[--json]", "list the nodes of the mesh",
     "Fails if no node is running on this PC.", "mesh status --json"},
    {"jobs", command_jobs, "", "print the -j that suits the mesh now",
     "With no node or no peers, that is the number of this PC's cores.",
     "make -j\"$(mesh jobs)\" CC=\"mesh cc\""},
    {"invite", command_invite, "[--open | --close]", "print a join code, or work the door",
     "Whoever has the code can join with `mesh up CODE`, so pass it on privately.\n\n"
     "  --open    also open the door: for 15 minutes, `mesh up` on this network needs no code\n"
     "  --close   shut the door now, and print no code",
     "ssh other-pc mesh up \"$(mesh invite)\""},
    {"keygen", command_keygen, "", "print a new key, for `mesh up --key-file`",
     "Nodes with the same key file form a mesh that has no door.",
     "(umask 077; mesh keygen > room.key) && mesh up --key-file room.key"},
    {"help", command_help, "[COMMAND]", "explain a command", "With no COMMAND, lists them all.",
     "mesh help up"},
    {"version", command_version, "", "print the version", "`mesh --version` does the same.",
     "mesh version"},
    {0},
};

const struct command *commands_find(const char *name)
{
    for (const struct command *command = commands_table; command->name; command++)
        if (!strcmp(name, command->name))
            return command;
    return NULL;
}

bool commands_reserve(const char *name)
{
    static const char *const reserved[] = {"pause",   "resume", "rekey", "run",   "each",
                                           "explore", "top",    "stats", "trace", "why",
                                           "doctor",  "cache",  "tray"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (!strcmp(name, reserved[i]))
            return true;
    return false;
}

int command_complain(int status, const char *format, ...)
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

int command_fail_to_ask(const struct err *err)
{
    return command_complain(EXIT_FAILURE, "%s%s", err->text,
                            err->number == ENOENT ? "; start one with `mesh up`" : "");
}

int command_refuse_argument(const char *command, const char *argument)
{
    return command_complain(EXIT_USAGE, "%s '%s'; see `mesh help %s`",
                            argument[0] == '-' ? "unknown flag" : "unexpected argument", argument,
                            command);
}
