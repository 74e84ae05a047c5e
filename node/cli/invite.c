/* mesh invite and mesh keygen. */
#include <stdio.h>
#include <stdlib.h>

#include "crypto/hash.h"
#include "node/cli/commands.h"
#include "node/cluster/cluster.h"

#define GUEST_SECONDS (8 * HOUR)
#define MOST_GUEST_SECONDS (365 * DAY)

static void print_line(struct span text)
{
    fwrite(text.data, 1, text.size, stdout);
    if (text.data[text.size - 1] != '\n')
        putchar('\n');
}

/* Frees the call, and prints the code in the reply if there is one. */
static int ask(struct control_call *call)
{
    struct err err;
    int status = control_call(call, cli_connect(&err), &err);
    struct span code = WIRE_READ(control_invite_reply, call->reply).code;
    if (code.size)
        print_line(code);
    control_call_free(call);
    return status ? cli_request_failed(&err) : EXIT_SUCCESS;
}

int command_invite(int argc, char **argv)
{
    bool opens = false, shuts = false, is_for_guest = false, expires = false;
    uint32_t seconds = GUEST_SECONDS;
    const struct flag flags[] = {{"open", .is_given = &opens},
                                 {"close", .is_given = &shuts},
                                 {"guest", .is_given = &is_for_guest},
                                 {"for", &expires, "DURATION", .parse = units_parse_seconds, 1,
                                  MOST_GUEST_SECONDS, &seconds},
                                 {0}};
    if (cli_parse(argc, argv, flags, 1) < 0)
        return EXIT_USAGE;
    const char *name = argv[1];
    if (opens && shuts)
        return cli_complain(EXIT_USAGE, "give --open or --close, not both");
    if (is_for_guest && (opens || shuts))
        return cli_complain(EXIT_USAGE, "--guest does not go with --open or --close");
    if (name && (!is_for_guest || !name[0]))
        return cli_complain(EXIT_USAGE, "unexpected argument '%s'; see `mesh help invite`", name);
    if (expires && !is_for_guest)
        return cli_complain(EXIT_USAGE, "--for needs --guest: a member's code never expires");

    if (opens || shuts) {
        struct control_call door = {0};
        CONTROL_BEGIN(&door.request, control_door, .open = opens);
        if (ask(&door))
            return EXIT_FAILURE;
        fputs(opens ? "The door is open: for 15 minutes, `mesh up` on this network needs no code.\n"
                    : "The door is shut: joining takes a code.\n",
              stderr);
    }
    if (shuts)
        return EXIT_SUCCESS;
    struct control_call invite = {0};
    CONTROL_BEGIN(&invite.request, control_invite, .guest = is_for_guest,
                  .name = span_of_text(name ? name : "guest"), .seconds = seconds);
    return ask(&invite);
}

int command_keygen(int argc, char **argv)
{
    struct buf text = {0};
    struct err err;
    if (cli_parse(argc, argv, NULL, 0) < 0)
        return EXIT_USAGE;
    if (crypto_start(&err))
        return cli_fail(&err);
    cluster_generate_key_text(&text);
    print_line(buf_span(&text));
    sodium_memzero(text.data, text.size);
    buf_free(&text);
    return EXIT_SUCCESS;
}
