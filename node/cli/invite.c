/* mesh invite and mesh keygen. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "crypto/hash.h"
#include "node/cli/commands.h"
#include "node/cluster/cluster.h"
#include "node/config/units.h"
#include "node/control/client.h"
#include "node/proto/control.h"

#define GUEST_SECONDS (8 * HOUR)
#define MOST_GUEST_SECONDS (365 * DAY)

struct invite_options {
    bool opens, shuts, is_for_guest;
    const char *name;
    uint32_t seconds;
};

static void print_line(struct span text)
{
    fwrite(text.data, 1, text.size, stdout);
    if (text.data[text.size - 1] != '\n')
        putchar('\n');
}

/* Frees the request, and prints the code in the answer if there is one. */
static int ask(struct buf *request, bool is_for_guest, struct err *err)
{
    struct buf bytes = {0};
    struct wire_doc reply;
    int fd = cli_connect(err);
    int status = fd < 0 ? -1 : control_exchange(fd, buf_span(request), &bytes, &reply, err);
    if (!status) {
        struct span code = wire_bytes(&reply.root, "code");
        /* A node that knows nothing of guests answers with the key itself. */
        if (is_for_guest && !wire_bool(&reply.root, "guest"))
            status = err_set(err, "the running node is too old to invite guests: restart it");
        else if (code.size)
            print_line(code);
        wire_doc_free(&reply);
    }
    if (fd >= 0)
        close(fd);
    buf_free(&bytes);
    buf_free(request);
    return status;
}

static int set_door(bool open, struct err *err)
{
    struct buf request = {0};
    struct wire_out out = control_begin(&request, CONTROL_DOOR);
    wire_put_bool(&out, "open", open);
    if (ask(&request, false, err))
        return -1;
    fputs(open ? "The door is open: for 15 minutes, `mesh up` on this network needs no code.\n"
               : "The door is shut: joining takes a code.\n",
          stderr);
    return 0;
}

static int print_code(const struct invite_options *options, struct err *err)
{
    struct buf request = {0};
    struct wire_out out = control_begin(&request, CONTROL_INVITE);
    if (options->is_for_guest) {
        wire_put_bool(&out, "guest", true);
        wire_put_text(&out, "name", options->name ? options->name : "guest");
        wire_put_uint(&out, "seconds", options->seconds ? options->seconds : GUEST_SECONDS);
    }
    return ask(&request, options->is_for_guest, err);
}

/* Returns the exit status. */
static int parse_arguments(struct invite_options *options, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        int found = command_take_duration(argc, argv, &i, MOST_GUEST_SECONDS, &options->seconds);
        if (found < 0)
            return EXIT_USAGE;
        if (found)
            continue;
        if (!strcmp(argv[i], "--open"))
            options->opens = true;
        else if (!strcmp(argv[i], "--close"))
            options->shuts = true;
        else if (!strcmp(argv[i], "--guest"))
            options->is_for_guest = true;
        else if (argv[i][0] && argv[i][0] != '-' && !options->name)
            options->name = argv[i];
        else
            return command_refuse_argument("invite", argv[i]);
    }
    if (options->opens && options->shuts)
        return cli_complain(EXIT_USAGE, "give --open or --close, not both");
    if (options->is_for_guest && (options->opens || options->shuts))
        return cli_complain(EXIT_USAGE, "--guest does not go with --open or --close");
    if (!options->is_for_guest && options->name)
        return command_refuse_argument("invite", options->name);
    if (!options->is_for_guest && options->seconds)
        return cli_complain(EXIT_USAGE, "--for needs --guest: a member's code never expires");
    return EXIT_SUCCESS;
}

int command_invite(int argc, char **argv)
{
    struct invite_options options = {0};
    struct err err;
    int status = parse_arguments(&options, argc, argv);
    if (status)
        return status;
    if (((options.opens || options.shuts) && set_door(options.opens, &err)) ||
        (!options.shuts && print_code(&options, &err)))
        return cli_request_failed(&err);
    return EXIT_SUCCESS;
}

int command_keygen(int argc, char **argv)
{
    struct buf text = {0};
    struct err err;
    if (argc > 1)
        return command_refuse_argument("keygen", argv[1]);
    if (crypto_start(&err))
        return cli_complain(EXIT_FAILURE, "%s", err.text);
    cluster_generate_key_text(&text);
    print_line(buf_span(&text));
    sodium_memzero(text.data, text.size);
    buf_free(&text);
    return EXIT_SUCCESS;
}
