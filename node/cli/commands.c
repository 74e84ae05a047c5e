#include "node/cli/commands.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "node/wrapper/guest_node.h"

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

int cli_fail(const struct err *err)
{
    return cli_complain(EXIT_FAILURE, "%s", err->text);
}

int cli_request_failed(const struct err *err)
{
    return cli_complain(
        EXIT_FAILURE, "%s%s", err->text,
        err->number == ENOENT && !paths_container_socket() ? "; start one with `mesh up`" : "");
}

int cli_parse(int argc, char **argv, const struct flag *flags, int most_operands)
{
    static const struct flag none[] = {{0}};
    struct err err;
    int count = flags_parse(argc, argv, flags ? flags : none, most_operands, NULL, &err);
    return count < 0 ? cli_complain(-1, "%s", err.text) : count;
}

void cli_print(struct buf *text)
{
    fputs(buf_text(text), stdout);
    buf_free(text);
}

void cli_print_json(json_t *value)
{
    struct buf text = {0};
    json_finish(value, &text);
    cli_print(&text);
}

int cli_connect(struct err *err)
{
    if (paths_container_socket())
        return guest_node_connect_or_start(err);
    int fd = control_connect(err);
    return fd < 0 && err->number == ENOENT ? control_connect_lender(err) : fd;
}
