/* mesh rekey. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/frame.h"
#include "node/cli/commands.h"
#include "node/cluster/retired_keys.h"
#include "node/control/client.h"
#include "node/proto/control.h"

/* The node waits for silent members, twice. */
#define TIMEOUT_SECONDS 30

/* Returns the exit status. */
static int parse_arguments(struct strings *without, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *name;
        if (text_starts_with(argv[i], "--without="))
            name = strchr(argv[i], '=') + 1;
        else if (!strcmp(argv[i], "--without"))
            name = ++i < argc ? argv[i] : "";
        else
            return command_refuse_argument("rekey", argv[i]);
        if (!name[0])
            return cli_complain(EXIT_USAGE, "--without needs a name from `mesh status`");
        strings_add(without, name);
    }
    return EXIT_SUCCESS;
}

static int ask(const struct strings *without, struct buf *bytes, struct wire_doc *reply,
               struct err *err)
{
    struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    struct wire_out out = control_begin(bytes, CONTROL_REKEY);
    wire_put_strings(&out, "without", without);
    int fd = cli_connect(err);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    bool failed = frame_send(fd, buf_span(bytes), err) ||
                  frame_receive(fd, LIMIT_FRAME, bytes, err) ||
                  wire_parse(reply, buf_span(bytes), err);
    close(fd);
    return failed ? err_wrap(err, "lost the node, which may have changed the key") : 0;
}

static int ask_when_ready(const struct strings *without, struct buf *bytes, struct wire_doc *reply,
                          struct err *err)
{
    for (int seconds = 0; !ask(without, bytes, reply, err); seconds++) {
        if (seconds == TIMEOUT_SECONDS ||
            !span_holds(wire_bytes(&reply->root, "reason"), CLUSTER_NOT_ACQUAINTED))
            return 0;
        wire_doc_free(reply);
        bytes->size = 0;
        sleep(1);
    }
    return -1;
}

static size_t print_list(const wire_value *reply, const char *key, const char *label)
{
    struct strings names = {0};
    wire_strings(reply, key, &names, LIMIT_MEMBERS);
    size_t count = names.count;
    for (size_t i = 0; i < count; i++) {
        text_make_printable(names.items[i]);
        printf("%-13s %s\n", label, names.items[i]);
    }
    strings_free(&names);
    return count;
}

static int print_reply(const wire_value *reply)
{
    if (wire_type(reply) != CONTROL_OK) {
        char reason[LIMIT_REASON];
        wire_text(reply, "reason", reason, sizeof reason);
        return cli_complain(EXIT_FAILURE, "%s", reason);
    }
    puts("This PC has a new key. The door is shut; earlier codes and guest tickets are void.");
    print_list(reply, "done", "got the key:");
    print_list(reply, "unconfirmed", "unconfirmed:");
    print_list(reply, "absent", "missed it:");
    size_t excluded = print_list(reply, "excluded", "excluded:");
    puts("A PC without the key must rejoin: run `mesh invite` here and `mesh up CODE` there.");
    if (excluded)
        puts("Keep the door shut: an open one admits any PC, an excluded one too.");
    return EXIT_SUCCESS;
}

int command_rekey(int argc, char **argv)
{
    struct strings without = {0};
    struct buf bytes = {0};
    struct wire_doc reply;
    struct err err;
    int status = parse_arguments(&without, argc, argv);
    if (!status && ask_when_ready(&without, &bytes, &reply, &err)) {
        status = cli_request_failed(&err);
    } else if (!status) {
        status = print_reply(&reply.root);
        wire_doc_free(&reply);
    }
    strings_free(&without);
    buf_free(&bytes);
    return status;
}
