/* mesh status and mesh jobs. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node/cli/commands.h"
#include "node/cli/status_view.h"
#include "node/control/client.h"

/* pc2 comes before pc10. */
static int compare_members(const void *first, const void *second)
{
    const struct member *a = first, *b = second;
    int order = strverscmp(a->status.name, b->status.name);
    return order ? order : (int)a->state - (int)b->state;
}

static int fetch(struct status_report *report, struct err *err)
{
    int fd = cli_connect(err);
    if (fd < 0)
        return -1;
    int status = status_fetch_from(fd, report, err);
    close(fd);
    return status;
}

int command_status(int argc, char **argv)
{
    struct status_report report;
    struct err err;
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--json") != 0)
            return command_refuse_argument("status", argv[i]);
    if (fetch(&report, &err))
        return cli_request_failed(&err);
    if (report.peers.count)
        qsort(report.peers.items, report.peers.count, sizeof(struct member), compare_members);
    if (argc > 1)
        status_print_json(stdout, &report);
    else
        status_print_table(stdout, &report);
    status_free(&report);
    return EXIT_SUCCESS;
}

int command_jobs(int argc, char **argv)
{
    if (argc > 1)
        return command_refuse_argument("jobs", argv[1]);
    printf("%u\n", control_suggested_jobs());
    return EXIT_SUCCESS;
}
