#include "node/cli/commands.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/str.h"
#include "node/config/units.h"
#include "node/control/client.h"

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
