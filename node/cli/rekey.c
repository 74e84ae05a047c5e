/* mesh rekey: asks the node to replace the key, and says who has got the new one. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/frame.h"
#include "node/cli/commands.h"
#include "node/cluster/retired_keys.h"

/* The node waits for silent members, twice. */
#define TIMEOUT_SECONDS 30

/* Unlike control_call, it waits long, and a refusal is a reply like any other. */
static int ask(struct control_call *call, const struct strings *without, struct err *err)
{
    struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    CONTROL_BEGIN(&call->request, control_rekey, .without = *without);
    int fd = cli_connect(err);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    bool failed = frame_send(fd, buf_span(&call->request), err) ||
                  frame_receive(fd, LIMIT_FRAME, &call->bytes, err) ||
                  wire_parse(&call->doc, buf_span(&call->bytes), err);
    close(fd);
    call->reply = failed ? NULL : &call->doc.root;
    return failed ? err_wrap(err, "lost the node, which may have changed the key") : 0;
}

static size_t print_list(const wire_value *array, const char *label)
{
    struct strings names = {0};
    wire_as_strings(array, &names, LIMIT_MEMBERS);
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
        span_to_text(WIRE_READ(control_error, reply).reason, reason, sizeof reason);
        return cli_complain(EXIT_FAILURE, "%s", reason);
    }
    struct control_rekey_reply lists = WIRE_READ(control_rekey_reply, reply);
    puts("This PC has a new key. The door is shut; earlier codes and guest tickets are void.");
    print_list(lists.done, "got the key:");
    print_list(lists.unconfirmed, "unconfirmed:");
    print_list(lists.absent, "missed it:");
    size_t excluded = print_list(lists.excluded, "excluded:");
    puts("A PC without the key must rejoin: run `mesh invite` here and `mesh up CODE` there.");
    if (excluded)
        puts("Keep the door shut: an open one admits any PC, an excluded one too.");
    return EXIT_SUCCESS;
}

/* A node that has only just joined refuses until it knows the members. */
static int rekey_when_ready(const struct strings *without)
{
    for (int seconds = 0;; seconds++) {
        struct control_call call = {0};
        struct err err;
        int status = ask(&call, without, &err);
        struct span refusal = WIRE_READ(control_error, call.reply).reason;
        bool retries = seconds < TIMEOUT_SECONDS && span_holds(refusal, CLUSTER_NOT_ACQUAINTED);
        if (!retries)
            status = status ? cli_request_failed(&err) : print_reply(call.reply);
        control_call_free(&call);
        if (!retries)
            return status;
        sleep(1);
    }
}

int command_rekey(int argc, char **argv)
{
    struct strings without = {0};
    const struct flag flags[] = {{"without", NULL, "NAME", .values = &without}, {0}};
    int status;
    if (cli_parse(argc, argv, flags, 0) < 0)
        status = EXIT_USAGE;
    else if (strings_contain(&without, ""))
        status = cli_complain(EXIT_USAGE, "--without needs a name from `mesh status`");
    else
        status = rekey_when_ready(&without);
    strings_free(&without);
    return status;
}
