#include "node/wrapper/traced_run.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "toolchain/sandbox/fd_pass.h"
#include "toolchain/tracer/tracer.h"

#define SIGNAL_CHECK_MS 5

struct watch {
    struct witness witness;
    int pair[2];     /* the listener comes from the child over these */
    int captures[2]; /* a quiet command's descriptors 1 and 2 */
};

static bool enter(void *context)
{
    const struct watch *watch = context;
    struct err err = {0};
    for (int i = 0; i < 2; i++)
        if (watch->captures[i] >= 0)
            dup2(watch->captures[i], STDOUT_FILENO + i);
    int listener = witness_enter(&watch->witness, &err);
    bool is_sent = handover_send(watch->pair[1], listener, &err, sizeof err);
    /* Or a trap would wait for good once the parent has gone. */
    if (listener >= 0)
        close(listener);
    return listener >= 0 && is_sent;
}

/* Returns the listener. */
static int start(struct watch *watch, const char *path, char **argv, struct child *child,
                 struct err *err)
{
    struct err failure = {0};
    int listener = -1;
    if (child_start_prepared(child, path, argv, enter, watch, err))
        return -1;
    close(watch->pair[1]);
    watch->pair[1] = -1;
    handover_receive(watch->pair[0], &listener, &failure, sizeof failure);
    if (listener >= 0)
        return listener;
    kill(child->pid, SIGKILL);
    waitpid(child->pid, NULL, 0);
    child_release(child);
    return err_set(err, "%s", failure.text[0] ? failure.text : "cannot hand its traps over");
}

/* Returns whether a signal came that may have shaped its messages, or cut a write short. */
static bool serve(struct witness *witness, int listener, struct child *child)
{
    sigset_t continued;
    bool was_disturbed = false;
    sigemptyset(&continued);
    sigaddset(&continued, SIGCONT);
    sigprocmask(SIG_BLOCK, &continued, NULL);
    int signals = signalfd(-1, &child->awaited, SFD_CLOEXEC);
    struct pollfd ready[] = {{.fd = listener, .events = POLLIN}, {.fd = signals, .events = POLLIN}};
    while (!child->has_ended) {
        if (poll(ready, COUNT_OF(ready), signals < 0 ? SIGNAL_CHECK_MS : -1) < 0)
            continue;
        if (ready[0].revents & POLLIN)
            witness_serve(witness, listener);
        else if (ready[0].revents & POLLHUP)
            ready[0].fd = -1;
        int number = ready[1].revents || signals < 0 ? child_wait(child, 0) : 0;
        if (number == SIGTSTP)
            child_suspend(child);
        was_disturbed |= number && number != SIGCHLD;
    }
    if (signals >= 0)
        close(signals);
    return sigtimedwait(&continued, NULL, &(struct timespec){0}) > 0 || was_disturbed;
}

static void read_capture(int fd, struct buf *out, struct trace *trace)
{
    off_t size = lseek(fd, 0, SEEK_END);
    if (size > 0 && (size_t)size <= LIMIT_RESULT)
        buf_reserve(out, (size_t)size + 16 * KIB);
    if (lseek(fd, 0, SEEK_SET) || file_read_fd(fd, LIMIT_RESULT, out, NULL))
        trace_spoil(trace, "its output is too large");
}

static int run(struct watch *watch, const char *path, char **argv, bool is_quiet,
               struct watched *watched, struct err *err)
{
    if (witness_open(&watch->witness, path, &watched->trace, is_quiet ? NULL : &watched->out,
                     is_quiet ? NULL : &watched->errors, err))
        return -1;
    for (int i = 0; is_quiet && i < 2; i++)
        if ((watch->captures[i] = memfd_create("output", MFD_CLOEXEC)) < 0)
            return err_system(err, "cannot capture its output");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, watch->pair))
        return err_system(err, "socketpair");
    int listener = start(watch, path, argv, &watched->child, err);
    if (listener < 0)
        return -1;
    witness_begin(listener);
    if (serve(&watch->witness, listener, &watched->child) &&
        (watched->out.size || watched->errors.size))
        trace_spoil(&watched->trace, "a signal may have disturbed its messages");
    witness_end(&watch->witness, listener);
    child_release(&watched->child);
    if (WIFSIGNALED(watched->child.wait_status))
        trace_spoil(&watched->trace, "it died of a signal");
    if (is_quiet) {
        read_capture(watch->captures[0], &watched->out, &watched->trace);
        read_capture(watch->captures[1], &watched->errors, &watched->trace);
    }
    return 0;
}

int watch_command(const char *path, char **argv, bool is_quiet, struct watched *watched,
                  struct err *err)
{
    struct watch watch = {.pair = {-1, -1}, .captures = {-1, -1}};
    *watched = (struct watched){0};
    int status = run(&watch, path, argv, is_quiet, watched, err);
    for (int i = 0; i < 2; i++) {
        if (watch.pair[i] >= 0)
            close(watch.pair[i]);
        if (watch.captures[i] >= 0)
            close(watch.captures[i]);
    }
    witness_close(&watch.witness);
    return status;
}

void watch_free(struct watched *watched)
{
    trace_free(&watched->trace);
    buf_free(&watched->out);
    buf_free(&watched->errors);
}
