#include "toolchain/sandbox/generic_run.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "toolchain/action/stream.h"
#include "toolchain/sandbox/checkpoint.h"
#include "toolchain/sandbox/ptrace.h"
#include "toolchain/sandbox/stdin.h"
#include "toolchain/sandbox/stdout.h"
#include "toolchain/sandbox/trap_loop.h"

#define TICK_MS 100
/* For helpers that end when they see that the first process has. */
#define GRACE_MS 300

enum generic_run_poll {
    WATCH_TRAPS,
    WATCH_CHILDREN,
    WATCH_NODE,
    WATCH_OUT,
    WATCH_ERRORS,
    WATCH_COUNT,
};

static void pass_signal_on(struct sandbox_run *run, const wire_value *message)
{
    uint64_t number = wire_uint(message, "number");
    if (!number || number >= NSIG)
        return;
    mark_uncacheable(&run->accesses, "it was sent a signal");
    run->ptracer.forwarded_signals |= (uint64_t)1 << (number - 1);
    /* A process that has left the group, as timeout does, is reached only as the first. */
    bool reaches_group = (wire_bool(message, "group") || run->ptracer.has_ended) &&
                         ptrace_signal(&run->ptracer, -run->task.inheritance.group, (int)number);
    const struct ptracee *first = ptrace_find(&run->ptracer, run->ptracer.first);
    if (first && (!reaches_group || first->group != run->task.inheritance.group))
        ptrace_signal(&run->ptracer, first->pid, (int)number);
}

void generic_run_receive(struct sandbox *sandbox, struct span message)
{
    struct wire_doc doc;
    if (!sandbox->run.is_live || wire_parse(&doc, message, NULL))
        return;
    uint64_t type = wire_type(&doc.root);
    if (type == STREAM_INPUT)
        stdin_receive(sandbox, &doc.root);
    else if (type == STREAM_WRITTEN || type == STREAM_CLOSED)
        stdout_receive(sandbox, &doc.root);
    else if (type == STREAM_SIGNAL && sandbox->run.ptracer.first)
        pass_signal_on(&sandbox->run, &doc.root);
    else if (type == STREAM_SIGNAL)
        run_fall_back(sandbox, "it was sent a signal before it had started");
    wire_doc_free(&doc);
}

static bool is_over(struct sandbox *sandbox, uint64_t *ends_at)
{
    struct ptracer *ptracer = &sandbox->run.ptracer;
    if (!ptracer->has_ended)
        return false;
    if (!*ends_at)
        *ends_at = clock_ms() + GRACE_MS;
    if (!ptrace_finds_any(ptracer))
        return true;
    /* After a signal they may be saving their work, however long that takes. */
    if (clock_ms() >= *ends_at && !ptracer->forwarded_signals)
        run_fall_back(sandbox, "it leaves a process running");
    return false;
}

void generic_run_serve(struct sandbox *sandbox, int listener, pid_t first)
{
    struct sandbox_run *run = &sandbox->run;
    struct err err;
    struct progress_meter meter = progress_start(first);
    uint64_t ends_at = 0, pumped_ms = 0;
    run->checked_ms = run->open_files_checked_ms = run->wait_sample.at_ms = clock_ms();
    if (ptrace_attach(sandbox, first))
        return;
    while (!run->is_abandoned && !is_over(sandbox, &ends_at)) {
        int wait_ms = stdin_refill(sandbox);
        struct pollfd watched[WATCH_COUNT] = {
            [WATCH_TRAPS] = {.fd = listener, .events = POLLIN},
            [WATCH_CHILDREN] = {.fd = run->ptracer.signal_fd, .events = POLLIN},
            [WATCH_NODE] = {.fd = sandbox->node_fd, .events = POLLIN},
            [WATCH_OUT] = {.fd = stdout_pipe(sandbox, STDOUT_FILENO), .events = POLLIN},
            [WATCH_ERRORS] = {.fd = stdout_pipe(sandbox, STDERR_FILENO), .events = POLLIN}};
        if (poll(watched, WATCH_COUNT, wait_ms < 0 ? TICK_MS : wait_ms) < 0 && errno != EINTR) {
            err_system(&err, "cannot watch the task");
            run_fault(sandbox, &err);
        }
        /* The node first, since serving a trap may take what it has sent. */
        if (watched[WATCH_NODE].revents)
            sandbox_receive_one(sandbox);
        if (watched[WATCH_TRAPS].revents & POLLIN)
            trap_serve_next(sandbox, listener, &meter);
        else if (watched[WATCH_TRAPS].revents)
            listener = -1;
        if (watched[WATCH_CHILDREN].revents)
            ptrace_catch_up(sandbox);
        if (watched[WATCH_OUT].revents || watched[WATCH_ERRORS].revents ||
            watched[WATCH_NODE].revents || clock_ms() - pumped_ms >= TICK_MS / 2) {
            pumped_ms = clock_ms();
            stdout_pump(sandbox);
            checkpoint_tick(sandbox);
            progress_report(sandbox, &meter);
        }
    }
    stdin_check(sandbox);
}
