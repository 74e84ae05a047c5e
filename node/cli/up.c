/* mesh up: starts the node, here or detached. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/frame.h"
#include "base/log.h"
#include "crypto/hash.h"
#include "node/cli/commands.h"
#include "node/cli/status_view.h"
#include "node/cli/up_flags.h"
#include "node/control/socket.h"
#include "node/host/lock.h"
#include "node/host/log_file.h"
#include "node/host/process.h"
#include "node/node.h"
#include "node/room/room.h"

#define LOCK_WAIT_MS 5000
#define START_WAIT_MS 30000
#define JOIN_WAIT_MS 2000
#define RETRY_MS 20

static bool node_listens(const struct folders *folders)
{
    int fd = control_socket_connect(folders->local, folders->socket_name, NULL);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

/* A node that holds the lock but has no socket is starting or stopping: wait to see which. */
static int claim_lock(const struct folders *folders, bool *is_running, struct err *err)
{
    for (uint64_t deadline = clock_ms() + LOCK_WAIT_MS; clock_ms() < deadline;) {
        int fd = lock_take(folders, err);
        if (fd >= 0 || err->number != EWOULDBLOCK)
            return fd;
        if ((*is_running = node_listens(folders)))
            return -1;
        poll(NULL, 0, RETRY_MS);
    }
    return err_set(err, "a node that does not answer holds %s/%s", folders->local,
                   folders->lock_name);
}

static int report_running(bool has_arguments)
{
    struct report report;
    struct err err;
    if (has_arguments)
        return command_complain(EXIT_FAILURE, "a node is already running; to start it with these "
                                              "arguments, run `mesh down` first");
    if (report_fetch(&report, &err))
        return command_complain(EXIT_FAILURE, "a node is already running, but %s", err.text);
    status_print_summary(stdout, &report, "is already running");
    report_free(&report);
    return EXIT_SUCCESS;
}

static int run_here(const struct settings *settings, const struct folders *folders, int lock_fd)
{
    struct err err;
    struct node *node = node_open(settings, folders, lock_fd, &err);
    if (!node)
        return command_complain(EXIT_FAILURE, "%s", err.text);
    node_run(node);
    return EXIT_SUCCESS;
}

/* Tells the parent how the start went, in one frame: the error, or nothing. */
static int run_as_child(const struct settings *settings, const struct folders *folders, int lock_fd,
                        int parent_fd)
{
    struct err err;
    struct node *node = NULL;
    int kept[] = {lock_fd, parent_fd};
    if (!process_detach(kept, COUNT_OF(kept), &err) && !log_file_open(folders, &err))
        node = node_open(settings, folders, lock_fd, &err);
    if (!node)
        log_info("cannot start: %s", err.text);
    frame_send(parent_fd, span_of_text(node ? "" : err.text), NULL);
    close(parent_fd);
    if (!node)
        return EXIT_FAILURE;
    node_run(node);
    return EXIT_SUCCESS;
}

static int await_start(const struct folders *folders, pid_t child, int child_fd, struct err *err)
{
    if (poll(&(struct pollfd){.fd = child_fd, .events = POLLIN}, 1, START_WAIT_MS) <= 0) {
        kill(child, SIGKILL);
        return err_set(err, "the node did not start in time; see %s/" LOG_FILE_NAME,
                       folders->local);
    }
    struct buf failure = {0};
    int status = 0;
    if (frame_receive(child_fd, sizeof err->text, &failure, NULL))
        status =
            err_set(err, "the node ended as it started; see %s/" LOG_FILE_NAME, folders->local);
    else if (failure.size)
        status = err_set(err, "%s", buf_text(&failure));
    if (status)
        waitpid(child, NULL, 0);
    buf_free(&failure);
    return status;
}

/* A node with a join code has its key at once, but has joined only when a member answers. */
static bool has_settled(const struct report *report, const struct settings *settings)
{
    bool expects_peers = settings->join_code || settings->peers.count;
    return report->joined && (!expects_peers || report_live_peers(report));
}

static int await_joining(const struct settings *settings, struct err *err)
{
    struct report report;
    for (uint64_t deadline = clock_ms() + JOIN_WAIT_MS;; poll(NULL, 0, RETRY_MS)) {
        if (report_fetch(&report, err))
            return err_wrap(err, "after starting the node");
        if (has_settled(&report, settings) || clock_ms() >= deadline)
            break;
        report_free(&report);
    }
    status_print_summary(stdout, &report, "is up");
    report_free(&report);
    return 0;
}

static int run_detached(const struct settings *settings, const struct folders *folders, int lock_fd)
{
    struct err err;
    int ends[2];
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (child < 0)
        return command_complain(EXIT_FAILURE, "cannot start the node: %s", strerror(errno));
    if (child == 0)
        return run_as_child(settings, folders, lock_fd, ends[1]);
    close(lock_fd);
    close(ends[1]);
    int failed = await_start(folders, child, ends[0], &err) || await_joining(settings, &err);
    close(ends[0]);
    return failed ? command_complain(EXIT_FAILURE, "%s", err.text) : EXIT_SUCCESS;
}

static int start(struct settings *settings, int argc, char **argv)
{
    struct folders folders;
    struct err err;
    if (crypto_start(&err))
        return command_complain(EXIT_FAILURE, "%s", err.text);
    if (up_flags_parse(settings, argc, argv, &err) ||
        (settings->join_code && room_check_join_code(settings->join_code, &err)))
        return command_complain(EXIT_USAGE, "%s", err.text);
    /* The code is the key, and anyone on this PC can read a process's arguments. */
    for (int i = 1; settings->join_code && i < argc; i++)
        if (!strcmp(argv[i], settings->join_code))
            memset(argv[i], '*', strlen(argv[i]));

    bool is_running = false;
    int lock_fd = folders_find(&folders, true, &err) ? -1 : claim_lock(&folders, &is_running, &err);
    if (is_running)
        return report_running(argc > 1);
    if (lock_fd < 0)
        return command_complain(EXIT_FAILURE, "%s", err.text);
    return settings->in_foreground ? run_here(settings, &folders, lock_fd)
                                   : run_detached(settings, &folders, lock_fd);
}

int command_up(int argc, char **argv)
{
    struct settings settings;
    process_fill_standard_streams();
    settings_init(&settings);
    int status = start(&settings, argc, argv);
    settings_free(&settings);
    return status;
}
