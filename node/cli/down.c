/* mesh down and mesh leave. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "node/cli/commands.h"
#include "node/cluster/cluster.h"
#include "node/control/client.h"
#include "node/control/socket.h"
#include "node/host/paths.h"
#include "node/proto/control.h"

#define EXIT_WAIT_MS 15000

static int ask_to_stop(int fd, struct err *err)
{
    struct buf request = {0}, bytes = {0};
    struct wire_doc reply;
    control_begin(&request, CONTROL_DOWN);
    int status = control_exchange(fd, buf_span(&request), &bytes, &reply, err);
    if (!status)
        wire_doc_free(&reply);
    buf_free(&request);
    buf_free(&bytes);
    return status;
}

static bool hangs_up(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, timeout_ms) > 0;
}

static int stop_connected(int fd, struct err *err)
{
    pid_t pid = 0;
    control_socket_peer(fd, &pid, NULL);
    /* A node that is stopping already hangs up without an answer. */
    if (hangs_up(fd, ask_to_stop(fd, NULL) ? 0 : EXIT_WAIT_MS))
        return 0;
    if (pid <= 0)
        return err_set(err, "the node does not stop");
    return err_set(err, "the node does not stop; `kill -9 %d` ends it", pid);
}

static int stop_node(bool may_be_service, bool *was_running, struct err *err)
{
    int fd = geteuid() == 0 && may_be_service ? cli_connect(err) : control_connect(err);
    *was_running = fd >= 0;
    if (fd < 0)
        return err->number == ENOENT ? 0 : -1;
    int status = stop_connected(fd, err);
    close(fd);
    return status;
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
    if (argc > 1)
        return command_refuse_argument("down", argv[1]);
    if (stop_node(true, &was_running, &err))
        return cli_complain(EXIT_FAILURE, "%s", err.text);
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
    if (argc > 1)
        return command_refuse_argument("leave", argv[1]);
    if (paths_find(&paths, false, &err) || stop_node(false, &was_running, &err) ||
        cluster_forget(paths.state, &err))
        return cli_complain(EXIT_FAILURE, "%s", err.text);
    fputs(was_running ? "The node has stopped. " : "", stdout);
    puts(service_is_running() ? "You keep no mesh key now. The system service still has its own."
                              : "This PC keeps no mesh key now.");
    return EXIT_SUCCESS;
}
