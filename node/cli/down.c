/* What stops the node or its lending: mesh down, leave, pause and resume. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "node/cli/commands.h"
#include "node/cluster/cluster.h"
#include "node/config/overrides.h"
#include "node/control/socket.h"
#include "node/control/status.h"
#include "node/host/paths.h"

#define EXIT_WAIT_MS 15000

static int stop_node(bool may_be_service, bool *was_running, struct err *err)
{
    int fd = geteuid() == 0 && may_be_service && !paths_container_socket() ? cli_connect(err)
                                                                           : control_connect(err);
    *was_running = fd >= 0;
    if (fd < 0)
        return err->number == ENOENT ? 0 : -1;
    pid_t pid = 0;
    control_socket_peer(fd, &pid, NULL);
    /* A node that is stopping already hangs up without an answer. */
    int wait_ms = control_request_on(fd, CONTROL_DOWN, NULL) ? 0 : EXIT_WAIT_MS;
    bool has_hung_up = poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, wait_ms) > 0;
    close(fd);
    if (has_hung_up)
        return 0;
    if (pid <= 0)
        return err_set(err, "the node does not stop");
    return err_set(err, "the node does not stop; `kill -9 %d` ends it", pid);
}

static bool service_is_running(void)
{
    int fd = control_connect_lender(NULL);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

int command_down(int argc, char **argv)
{
    struct err err;
    bool was_running;
    if (cli_parse(argc, argv, NULL, 0) < 0)
        return EXIT_USAGE;
    if (stop_node(true, &was_running, &err))
        return cli_fail(&err);
    if (was_running)
        puts("The node has stopped.");
    else if (service_is_running())
        puts("You have no node running. The system service does; `mesh pause` stops its lending.");
    else
        puts("No node is running.");
    return EXIT_SUCCESS;
}

int command_leave(int argc, char **argv)
{
    struct paths paths;
    struct err err;
    bool was_running;
    if (cli_parse(argc, argv, NULL, 0) < 0)
        return EXIT_USAGE;
    if (paths_find(&paths, false, &err) || stop_node(false, &was_running, &err) ||
        cluster_forget(paths.state, &err))
        return cli_fail(&err);
    fputs(was_running ? "The node has stopped. " : "", stdout);
    puts(service_is_running() ? "You keep no mesh key now. The system service still has its own."
                              : "This PC keeps no mesh key now.");
    return EXIT_SUCCESS;
}

int command_pause(int argc, char **argv)
{
    uint32_t seconds = 0;
    const struct flag flags[] = {{"for", NULL, "DURATION", .parse = units_parse_seconds, 1,
                                  OVERRIDES_LONGEST_PAUSE, &seconds},
                                 {0}};
    if (cli_parse(argc, argv, flags, 0) < 0)
        return EXIT_USAGE;
    struct control_call call = {0};
    struct err err;
    CONTROL_BEGIN(&call.request, control_pause, .seconds = seconds);
    int status = control_call(&call, control_connect_lender(&err), &err);
    control_call_free(&call);
    if (status)
        return cli_request_failed(&err);
    char duration[UNITS_TEXT_SIZE];
    if (seconds)
        printf("Lending is paused for %s.\n", units_show_seconds(seconds, duration));
    else
        puts("Lending is paused until `mesh resume`.");
    return EXIT_SUCCESS;
}

int command_resume(int argc, char **argv)
{
    struct control_call call = {0};
    struct status_report report = {0};
    struct err err;
    if (cli_parse(argc, argv, NULL, 0) < 0)
        return EXIT_USAGE;
    control_begin(&call.request, CONTROL_RESUME);
    int status = control_call(&call, control_connect_lender(&err), &err);
    control_call_free(&call);
    if (status)
        return cli_request_failed(&err);
    status_fetch_from(control_connect_lender(NULL), &report, NULL);
    if (report.not_lending[0])
        printf("The pause is over, but this PC is not lending: %s\n", report.not_lending);
    else
        puts("Lending has resumed.");
    status_free(&report);
    return EXIT_SUCCESS;
}
