#include "node/origin/request.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "node/control/protocol.h"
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
    TAILQ_REMOVE(&request->origin->requests, request, in_origin);
    if (request->wrapper)
        channel_close(request->wrapper);
    task_free(&request->task);
    plan_free(&request->plan);
    free(request);
}

static void queue_for_home(struct request *request)
{
    struct origin *origin = request->origin;
    withdraw(request);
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

static void answer(struct request *request, unsigned type, const char *node, const char *key,
                   struct span value)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, type);
    wire_put_text(&out, "node", node);
    wire_put_bytes(&out, key, value);
    send_and_free(request->wrapper, &message);
    request_free(request);
}

void request_run_at_home(struct request *request)
{
    answer(request, CONTROL_GO_HOME, request->origin->options.credentials->name, "reason",
           span_of_text(request->plan.reason));
}

void request_finish(struct request *request, const char *node, struct span outcome)
{
    answer(request, CONTROL_DONE, node, "outcome", outcome);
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

static void offer_to_lenders(struct request *request)
{
    struct origin *origin = request->origin;
    struct estimate estimate = estimates_guess(&origin->estimates, &request->plan);
    request->job = dispatch_add_job(&origin->dispatch, uv_now(origin->loop), request,
                                    estimate.cpu_ms, request->plan.needs_same_cpu);
    dispatch_expect_memory(&origin->dispatch, request->job, estimate.memory_mb);
}

static void place(struct request *request, const wire_value *message)
{
    struct origin *origin = request->origin;
    struct plan *plan = &request->plan;
    char own_reason[LIMIT_REASON];
    plan_make(origin->planner, &request->task, plan);
    /* A build can hold thousands of requests, and what travels is in the plan. */
    strings_free(&request->task.env);
    if (plan->placement == PLACE_HOME_NOW)
        request_run_at_home(request);
    else if (plan->placement == PLACE_HOME)
        queue_for_home(request);
    else if (wire_text(message, "home", own_reason, sizeof own_reason))
        request_send_home(request, "%s", own_reason);
    else if (!origin->may_borrow)
        request_send_home(request, "the administrator does not allow borrowing");
    else if (!sees_what_the_node_sees(request))
        request_send_home(request, "it runs in another container or chroot than the node");
    else
        offer_to_lenders(request);
}

void request_open(struct origin *origin, struct channel *wrapper, pid_t pid,
                  const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.closed = on_wrapper_gone};
    struct request *request = mem_new(sizeof *request);
    struct err err;
    request->origin = origin;
    request->wrapper = wrapper;
    request->pid = pid;
    TAILQ_INSERT_TAIL(&origin->requests, request, in_origin);
    channel_listen(wrapper, &callbacks, request);
    if (task_read(&request->task, message, &err))
        request_send_home(request, "%s", err.text);
    else
        place(request, message);
}
