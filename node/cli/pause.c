/* mesh pause and mesh resume. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "node/cli/commands.h"
#include "node/config/overrides.h"
#include "node/config/units.h"
#include "node/control/client.h"
#include "node/control/status.h"
#include "node/proto/control.h"

/* Frees the request. */
static int ask_lender(struct buf *request, struct err *err)
{
    struct buf bytes = {0};
    struct wire_doc reply;
    int status = control_call_lender(buf_span(request), &bytes, &reply, err);
    if (!status)
        wire_doc_free(&reply);
    buf_free(&bytes);
    buf_free(request);
    return status;
}

int command_pause(int argc, char **argv)
{
    uint32_t seconds = 0;
    for (int i = 1; i < argc; i++) {
        int found = command_take_duration(argc, argv, &i, OVERRIDES_LONGEST_PAUSE, &seconds);
        if (found <= 0)
            return found ? EXIT_USAGE : command_refuse_argument("pause", argv[i]);
    }
    struct buf request = {0};
    struct err err;
    char duration[UNITS_TEXT_SIZE];
    struct wire_out out = control_begin(&request, CONTROL_PAUSE);
    wire_put_uint(&out, "seconds", seconds);
    if (ask_lender(&request, &err))
        return cli_request_failed(&err);
    if (seconds)
        printf("Lending is paused for %s.\n", units_show_seconds(seconds, duration));
    else
        puts("Lending is paused until `mesh resume`.");
    return EXIT_SUCCESS;
}

int command_resume(int argc, char **argv)
{
    struct buf request = {0};
    struct status_report report = {0};
    struct err err;
    if (argc > 1)
        return command_refuse_argument("resume", argv[1]);
    control_begin(&request, CONTROL_RESUME);
    if (ask_lender(&request, &err))
        return cli_request_failed(&err);
    int fd = control_connect_lender(NULL);
    if (fd >= 0) {
        status_fetch_from(fd, &report, NULL);
        close(fd);
    }
    if (report.not_lending[0])
        printf("The pause is over, but this PC is not lending: %s\n", report.not_lending);
    else
        puts("Lending has resumed.");
    status_free(&report);
    return EXIT_SUCCESS;
}
