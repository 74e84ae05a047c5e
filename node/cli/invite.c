/* mesh invite and mesh keygen. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "crypto/hash.h"
#include "node/cli/commands.h"
#include "node/control/client.h"
#include "node/control/protocol.h"
#include "node/room/room.h"

static void print_line(struct span text)
{
    fwrite(text.data, 1, text.size, stdout);
    if (text.data[text.size - 1] != '\n')
        putchar('\n');
}

/* Frees the request, and prints the code in the answer if there is one. */
static int ask(struct buf *request, struct err *err)
{
    struct buf bytes = {0};
    struct wire_doc reply;
    int status = control_call(buf_span(request), &bytes, &reply, err);
    if (!status) {
        struct span code = wire_bytes(&reply.root, "code");
        if (code.size)
            print_line(code);
        wire_doc_free(&reply);
    }
    buf_free(&bytes);
    buf_free(request);
    return status;
}

static int set_door(bool open, struct err *err)
{
    struct buf request = {0};
    struct wire_out out = control_begin(&request, CONTROL_DOOR);
    wire_put_bool(&out, "open", open);
    if (ask(&request, err))
        return -1;
    fputs(open ? "The door is open: for 15 minutes, `mesh up` on this network needs no code.\n"
               : "The door is shut: joining takes a code.\n",
          stderr);
    return 0;
}

static int print_code(struct err *err)
{
    struct buf request = {0};
    control_begin(&request, CONTROL_INVITE);
    return ask(&request, err);
}

int command_invite(int argc, char **argv)
{
    bool opens = false, shuts = false;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "--open"))
            opens = true;
        else if (!strcmp(argv[i], "--close"))
            shuts = true;
        else
            return command_refuse_argument("invite", argv[i]);
    }
    if (opens && shuts)
        return command_complain(EXIT_USAGE, "give --open or --close, not both");
    struct err err;
    if (((opens || shuts) && set_door(opens, &err)) || (!shuts && print_code(&err)))
        return command_fail_to_ask(&err);
    return EXIT_SUCCESS;
}

int command_keygen(int argc, char **argv)
{
    struct buf text = {0};
    struct err err;
    if (argc > 1)
        return command_refuse_argument("keygen", argv[1]);
    if (crypto_start(&err))
        return command_complain(EXIT_FAILURE, "%s", err.text);
    room_generate_key_text(&text);
    print_line(buf_span(&text));
    sodium_memzero(text.data, text.size);
    buf_free(&text);
    return EXIT_SUCCESS;
}
