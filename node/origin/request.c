#include "node/origin/request.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "node/control/protocol.h"
#include "node/logbook/logbook.h"
#include "node/origin/abroad.h"
#include "node/origin/account.h"
#include "node/origin/errand.h"
#include "node/origin/home.h"
#include "node/origin/recall.h"
#include "node/origin/sample.h"
#include "node/origin/testimony.h"
#include "node/peer_protocol.h"
#include "node/send.h"

static void withdraw(struct request *request)
{
    struct origin *origin = request->origin;
    if (request->job)
        dispatch_remove_job(&origin->dispatch, request->job);
    if (request->is_in_home_queue) {
        TAILQ_REMOVE(&origin->home_queue, request, in_home_queue);
        origin->home_queued--;
    }
    request->job = NULL;
    request->is_in_home_queue = false;
}

void request_free(struct request *request)
{
    withdraw(request);
    logbook_end(request);
    TAILQ_REMOVE(&request->origin->requests, request, in_origin);
    stint_release(request->stint, request->wrapper);
    errand_end(request);
    recall_end(request);
    testimony_free(&request->testimony);
    sample_free(&request->sample);
    request->task.env = (struct strings){0};
    task_free(&request->task);
    plan_free(&request->plan);
    free(request);
}

static void queue_for_home(struct request *request)
{
    struct origin *origin = request->origin;
    withdraw(request);
    if (request->errand.is_pinned)
        return; /* errand_review answers it */
    if (!origin->home_queued++)
        origin->home_moved_at = uv_now(origin->loop);
    TAILQ_INSERT_TAIL(&origin->home_queue, request, in_home_queue);
    request->is_in_home_queue = true;
}

void request_send_home(struct request *request, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(request->plan.reason, sizeof request->plan.reason, format, args);
    va_end(args);
    text_make_printable(request->plan.reason);
    log_debug("going home: %s", request->plan.reason);
    queue_for_home(request);
}

static struct wire_out begin_going_home(const struct request *request, const char *reason,
                                        struct buf *message)
{
    struct wire_out out = wire_begin_message(message, CONTROL_GO_HOME);
    wire_put_text(&out, "node", request->origin->options.credentials->name);
    wire_put_text(&out, "reason", reason);
    return out;
}

void request_run_at_home(struct request *request)
{
    struct buf message = {0};
    struct wire_out out = begin_going_home(request, request->plan.reason, &message);
    withdraw(request);
    logbook_at_home(request, request->plan.reason);
    /* A lender's search must not finish a command that has begun to run. */
    if (!request->is_at_home)
        recall_give_up_loosely(request);
    request->is_at_home =
        request->sample.is_drawn ? sample_ask(request, &out) : testimony_ask(request, &out);
    account_answer(request, ENTRY_LOCAL);
    send_and_free(request->wrapper, &message);
    if (!request->is_at_home)
        request_free(request);
}

void request_dismiss(struct request *request, const char *reason)
{
    struct buf message = {0};
    begin_going_home(request, reason, &message);
    account_answer(request, ENTRY_LOCAL);
    send_and_free(request->wrapper, &message);
    request_free(request);
}

static void finish(struct request *request, const char *node, struct span outcome, bool is_cached)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, CONTROL_DONE);
    account_answer(request, is_cached ? ENTRY_CACHE : ENTRY_REMOTE);
    wire_put_text(&out, "node", node);
    wire_put_bool(&out, "cached", is_cached);
    wire_put_bytes(&out, "outcome", outcome);
    logbook_answered(request, node, is_cached);
    send_and_free(request->wrapper, &message);
    request_free(request);
}

void request_finish(struct request *request, const char *node, struct span outcome)
{
    finish(request, node, outcome, false);
}

void request_finish_from_cache(struct request *request, const char *node, struct span outcome)
{
    finish(request, node, outcome, true);
}

void request_resume(struct request *request)
{
    if (request->is_at_home) {
        request_run_at_home(request);
        return;
    }
    for (size_t i = 0; request->job && i < COUNT_OF(request->job->leases); i++) {
        const struct lease *lease = request->job->leases[i];
        const struct loan *loan = lease ? lease->lender->owner : NULL;
        if (lease && lease->id == request->recall.sketched_lease)
            send_brief(loan->channel, PEER_ANSWER, "lease", lease->id);
    }
}

int request_open_root(const struct request *request)
{
    char path[32];
    text_format(path, sizeof path, "/proc/%d/root", request->pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool is_same_file(const char *theirs, const char *ours)
{
    struct stat a, b;
    return !stat(theirs, &a) && !stat(ours, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A wrapper in a container or chroot can reach the socket, yet mean other files by its paths.
 * The plain cases are caught here; the check of a result catches the rest. */
static bool sees_what_the_node_sees(struct request *request)
{
    char theirs[64];
    text_format(theirs, sizeof theirs, "/proc/%d/root", request->pid);
    if (!is_same_file(theirs, "/"))
        return false;
    text_format(theirs, sizeof theirs, "/proc/%d/ns/mnt", request->pid);
    request->has_own_mounts = !is_same_file(theirs, "/proc/self/ns/mnt");
    text_format(theirs, sizeof theirs, "/proc/%d/cwd", request->pid);
    return !request->has_own_mounts || is_same_file(theirs, request->task.cwd);
}

static void on_wrapper_gone(void *context, const char *why)
{
    (void)why;
    struct request *request = context;
    struct origin *origin = request->origin;
    request->wrapper = NULL;
    request_free(request);
    origin_advance(origin);
}

static void on_wrapper_spoke(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct request *request = context;
    struct origin *origin = request->origin;
    stint_hear(request->stint, message);
    if (request->sample.is_drawn)
        sample_hear(request, message);
    else
        testimony_hear(request, message);
    origin_advance(origin);
}

void request_proceed(struct request *request)
{
    struct origin *origin = request->origin;
    logbook_missed(request);
    if (!origin->may_borrow) {
        request_send_home(request, "the administrator does not allow borrowing");
        return;
    }
    struct estimate estimate = estimates_guess(&origin->estimates, &request->plan);
    request->job = dispatch_add_job(&origin->dispatch, uv_now(origin->loop), request,
                                    estimate.cpu_ms, request->plan.needs_same_cpu);
    dispatch_expect_memory(&origin->dispatch, request->job, estimate.memory_mb);
    abroad_classify(request);
    errand_steer(request);
}

static void place(struct request *request, const wire_value *message)
{
    struct origin *origin = request->origin;
    struct plan *plan = &request->plan;
    char own_reason[LIMIT_REASON];
    plan_make(origin->planner, &request->task, plan);
    errand_open(request, message);
    logbook_begin(request);
    bool uses_cache = !request->task.is_general || wire_bool(message, "cache");
    enum cache_mode mode = uses_cache ? recall_mode(&request->task.env) : CACHE_OFF;
    /* A build can hold thousands of requests, and what travels is in the plan. */
    strings_free(&request->task.env);
    request->task.env = plan->env;
    const char *link_reason = home_reason_to_link(origin, plan);
    if (plan->placement == PLACE_HOME_NOW)
        request_run_at_home(request);
    else if (plan->placement == PLACE_HOME)
        queue_for_home(request);
    else if (wire_text(message, "home", own_reason, sizeof own_reason))
        request_send_home(request, "%s", own_reason);
    else if (link_reason)
        request_send_home(request, "%s", link_reason);
    else if (!sees_what_the_node_sees(request))
        request_send_home(request, "it runs in another container or chroot than the node");
    else
        recall_begin(request, mode, wire_bool(message, "reproducible"));
}

void request_open(struct origin *origin, struct channel *wrapper, pid_t pid,
                  const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.received = on_wrapper_spoke,
                                                       .closed = on_wrapper_gone};
    struct request *request = mem_new(sizeof *request);
    struct err err;
    request->origin = origin;
    request->wrapper = wrapper;
    request->pid = pid;
    request->stint = stint_open(&origin->stints, pid);
    TAILQ_INSERT_TAIL(&origin->requests, request, in_origin);
    channel_listen(wrapper, &callbacks, request);
    if (task_read(&request->task, message, &err))
        request_send_home(request, "%s", err.text);
    else
        place(request, message);
}
