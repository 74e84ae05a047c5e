#include "node/wrapper/traced_run.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/frame.h"
#include "base/spill.h"
#include "node/control/payload.h"
#include "node/host/paths.h"
#include "node/proto/control.h"
#include "toolchain/compiler/compiler.h"
#include "toolchain/intercept/fd_pass.h"
#include "toolchain/intercept/trap.h"
#include "toolchain/tracer/tracer.h"

#define SIGNAL_CHECK_MS 5

struct trace_session {
    struct tracer tracer;
    int pair[2];     /* the listener comes from the child over these */
    int captures[2]; /* a quiet command's descriptors 1 and 2 */
};

static bool enter(void *context)
{
    const struct trace_session *session = context;
    struct err err = {0};
    for (int i = 0; i < 2; i++)
        if (session->captures[i] >= 0)
            dup2(session->captures[i], STDOUT_FILENO + i);
    int listener = tracer_enter(&session->tracer, &err);
    bool is_sent = fd_pass_send(session->pair[1], listener, &err, sizeof err);
    /* Or a trap would wait for good once the parent has gone. */
    if (listener >= 0)
        close(listener);
    return listener >= 0 && is_sent;
}

/* Returns the listener. */
static int start(struct trace_session *session, const char *path, char **argv, struct child *child,
                 struct err *err)
{
    struct err failure = {0};
    int listener = -1;
    if (child_start(child, path, argv, true, enter, session, err))
        return -1;
    close(session->pair[1]);
    session->pair[1] = -1;
    fd_pass_receive(session->pair[0], &listener, &failure, sizeof failure);
    if (listener >= 0)
        return listener;
    kill(child->pid, SIGKILL);
    waitpid(child->pid, NULL, 0);
    child_release(child);
    return err_set(err, "%s", failure.text[0] ? failure.text : "cannot hand its traps over");
}

/* Returns whether a signal came that may have shaped its messages, or cut a write short. */
static bool serve(struct tracer *tracer, int listener, struct child *child)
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
            tracer_serve(tracer, listener);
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

static void read_capture(int fd, struct buf *out, struct access_log *accesses)
{
    off_t size = lseek(fd, 0, SEEK_END);
    if (size > 0 && (size_t)size <= LIMIT_RESULT)
        buf_reserve(out, (size_t)size + 16 * KIB);
    if (lseek(fd, 0, SEEK_SET) || file_read_fd(fd, LIMIT_RESULT, out, NULL))
        mark_uncacheable(accesses, "its output is too large");
}

static int run(struct trace_session *session, const char *path, char **argv, bool is_quiet,
               struct traced_run *traced, struct err *err)
{
    if (tracer_open(&session->tracer, path, &traced->accesses, is_quiet ? NULL : &traced->out,
                    is_quiet ? NULL : &traced->errors, err))
        return -1;
    for (int i = 0; is_quiet && i < 2; i++)
        if ((session->captures[i] = memfd_create("output", MFD_CLOEXEC)) < 0)
            return err_system(err, "cannot capture its output");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, session->pair))
        return err_system(err, "socketpair");
    int listener = start(session, path, argv, &traced->child, err);
    if (listener < 0)
        return -1;
    trap_wake_on_same_core(listener);
    if (serve(&session->tracer, listener, &traced->child) &&
        (traced->out.size || traced->errors.size))
        mark_uncacheable(&traced->accesses, "a signal may have disturbed its messages");
    tracer_end(&session->tracer, listener);
    child_release(&traced->child);
    if (WIFSIGNALED(traced->child.wait_status))
        mark_uncacheable(&traced->accesses, "it died of a signal");
    if (is_quiet) {
        read_capture(session->captures[0], &traced->out, &traced->accesses);
        read_capture(session->captures[1], &traced->errors, &traced->accesses);
    }
    return 0;
}

int traced_run_command(const char *path, char **argv, bool is_quiet, struct traced_run *traced,
                       struct err *err)
{
    struct trace_session session = {.pair = {-1, -1}, .captures = {-1, -1}};
    *traced = (struct traced_run){0};
    int status = run(&session, path, argv, is_quiet, traced, err);
    for (int i = 0; i < 2; i++) {
        if (session.pair[i] >= 0)
            close(session.pair[i]);
        if (session.captures[i] >= 0)
            close(session.captures[i]);
    }
    tracer_close(&session.tracer);
    return status;
}

void traced_run_free(struct traced_run *traced)
{
    access_log_free(&traced->accesses);
    buf_free(&traced->out);
    buf_free(&traced->errors);
}

static int send_report(int fd, unsigned type, struct span body, struct err *err)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, type);
    int file_fd = payload_put(&out, WIRE_KEY(control_report, report), body);
    int status = frame_send_with_fd(fd, buf_span(&message), file_fd, err);
    buf_free(&message);
    return status;
}

static void enable_spill(void)
{
    struct paths dirs;
    if (!paths_find_local(&dirs, NULL))
        spill_set_dir(dirs.local);
}

int traced_run_preprocess(int node_fd, const char *path, const struct strings *argv,
                          struct err *err)
{
    struct traced_run traced = {0};
    struct buf body = {0};

    enable_spill();
    bool has_run = !traced_run_command(path, argv->items, true, &traced, NULL);
    if (has_run && WIFSIGNALED(traced.child.wait_status))
        exit(child_end_alike(&traced.child));

    struct wire_out out = wire_begin(&body);
    if (has_run && !child_status(&traced.child) &&
        traced.out.size + traced.errors.size <= LIMIT_CACHED) {
        WIRE_PUT(&out, control_preprocessed, .out = buf_span(&traced.out),
                 .errors = buf_span(&traced.errors));
        access_log_write(&traced.accesses, &out);
    }
    int status = send_report(node_fd, CONTROL_PREPROCESSED, buf_span(&body), err);
    buf_free(&body);
    traced_run_free(&traced);
    return status;
}

static bool may_fail_by_findings(const char *path)
{
    struct compiler_cache cache = {0};
    enum compiler_family family = compiler_identify(&cache, path).family;
    compiler_cache_free(&cache);
    return compiler_ops_of(family)->fails_by_findings;
}

/* A configure script goes on to delete the source, which the node must check first. */
static void await_storing(int node_fd)
{
    struct buf answer = {0};
    frame_receive(node_fd, CONTROL_REPLY_LIMIT, &answer, NULL);
    buf_free(&answer);
}

int traced_run_compile(int node_fd, const char *path, char **argv, bool is_probe,
                       struct child *ended)
{
    struct traced_run traced = {0};
    struct buf result = {0}, body = {0};
    enable_spill();
    if (traced_run_command(path, argv, false, &traced, NULL))
        return -1;
    *ended = traced.child;
    traced.is_probe = is_probe;
    if (!child_status(ended) || is_probe || may_fail_by_findings(path)) {
        if (!traced.accesses.uncacheable[0])
            traced_run_collect(&traced, LIMIT_CACHED, &result);
        struct wire_out out = wire_begin(&body);
        WIRE_PUT(&out, control_traced, .result = buf_span(&result));
        access_log_write(&traced.accesses, &out);
        if (!send_report(node_fd, CONTROL_TRACED, buf_span(&body), NULL) && is_probe)
            await_storing(node_fd);
    }
    buf_free(&result);
    buf_free(&body);
    traced_run_free(&traced);
    return 0;
}
