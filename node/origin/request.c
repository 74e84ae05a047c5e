#include "node/origin/request.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "node/buildlog/writer.h"
#include "node/io/send.h"
#include "node/origin/arch_match.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/generic_task.h"
#include "node/origin/local_exec.h"
#include "node/origin/local_trace.h"
#include "node/origin/lookahead.h"
#include "node/origin/origin_stats.h"
#include "node/origin/prediction.h"
#include "node/origin/provenance.h"
#include "node/origin/spot_check.h"
#include "node/origin/verify.h"
#include "node/proto/control.h"
#include "node/proto/peer.h"

#define FROM(state) (1U << (state))

/* The states from which each can be reached. A request may be freed in any. */
static const unsigned transitions[REQUEST_STATE_COUNT] = {
    [REQUEST_LOOKING_UP] = FROM(REQUEST_NEW),
    [REQUEST_DISPATCHED] = FROM(REQUEST_LOOKING_UP) | FROM(REQUEST_HELD),
    [REQUEST_HELD] = FROM(REQUEST_NEW) | FROM(REQUEST_LOOKING_UP) | FROM(REQUEST_DISPATCHED),
    [REQUEST_AWAITING_CORE] = FROM(REQUEST_NEW) | FROM(REQUEST_LOOKING_UP) |
                              FROM(REQUEST_DISPATCHED) | FROM(REQUEST_HELD),
    [REQUEST_REFUSED] = FROM(REQUEST_NEW) | FROM(REQUEST_LOOKING_UP) | FROM(REQUEST_DISPATCHED),
    [REQUEST_PREPROCESSING] = FROM(REQUEST_DISPATCHED) | FROM(REQUEST_AWAITING_CORE),
    [REQUEST_LOOKING_UP_CPP] = FROM(REQUEST_PREPROCESSING),
    [REQUEST_TRACING] = FROM(REQUEST_DISPATCHED) | FROM(REQUEST_AWAITING_CORE) |
                        FROM(REQUEST_PREPROCESSING) | FROM(REQUEST_LOOKING_UP_CPP),
    [REQUEST_COMPARING] = FROM(REQUEST_AWAITING_CORE) | FROM(REQUEST_LOOKING_UP_CPP),
};

static void leave_state(struct request *request)
{
    struct origin *origin = request->origin;
    if (request->state == REQUEST_DISPATCHED) {
        dispatch_remove_job(&origin->dispatch, request->job);
        request->job = NULL;
        /* A search for a lender's sake must not finish a command that has begun to run here. */
        cache_lookup_cancel_cpp(request);
    } else if (request->state == REQUEST_AWAITING_CORE) {
        TAILQ_REMOVE(&origin->local_queue, request, in_local_queue);
        origin->local_queued--;
    }
}

static void change_state(struct request *request, enum request_state state)
{
    assert(transitions[state] & FROM(request->state));
    leave_state(request);
    request->state = state;
}

void request_free(struct request *request)
{
    leave_state(request);
    if (request->task_timer) {
        buildlog_end(request);
        TAILQ_REMOVE(&request->origin->requests, request, in_origin);
        task_timer_release(request->task_timer, request->wrapper);
    } else {
        buildlog_forget(request);
    }
    generic_task_end(request);
    cache_lookup_end(request);
    local_trace_free(&request->local_trace);
    verify_sample_free(&request->sample);
    request->task.env = (struct strings){0};
    task_free(&request->task);
    plan_free(&request->plan);
    free(request);
}

void request_fall_back(struct request *request, struct reason reason)
{
    struct origin *origin = request->origin;
    if (request->prediction) {
        prediction_give_up(request->prediction);
        return;
    }
    if (request->spot_check) {
        spot_check_abandon(request->spot_check, reason.text);
        return;
    }
    request->reason = reason;
    log_debug("going home: %s", reason.text);
    if (request->generic.is_pinned) {
        change_state(request, REQUEST_REFUSED);
        return;
    }
    change_state(request, REQUEST_AWAITING_CORE);
    if (!origin->local_queued++)
        origin->local_moved_at = uv_now(origin->loop);
    TAILQ_INSERT_TAIL(&origin->local_queue, request, in_local_queue);
}

static struct wire_out begin_run_locally(const struct request *request, struct buf *message)
{
    struct wire_out out = wire_begin_message(message, CONTROL_RUN_LOCAL);
    wire_put_text(&out, "node", request->origin->options.credentials->name);
    wire_put_text(&out, "reason", request->reason.text);
    return out;
}

/* Adds to the wrapper's orders what it is to report. False if that is nothing. */
static bool ask_for_report(struct request *request, struct wire_out *orders)
{
    if (request->sample.is_drawn) {
        if (!verify_sample_ask(request, orders))
            return false;
        change_state(request, REQUEST_COMPARING);
    } else if (!local_trace_ask_to_trace(request, orders)) {
        return false;
    } else if (!request_is_local(request) && local_trace_ask_to_preprocess(request, orders)) {
        change_state(request, REQUEST_PREPROCESSING);
    } else {
        change_state(request, REQUEST_TRACING);
    }
    return true;
}

void request_run_locally(struct request *request)
{
    struct buf message = {0};
    struct wire_out out = begin_run_locally(request, &message);
    buildlog_run_locally(request);
    provenance_note(request, NULL);
    bool will_report = ask_for_report(request, &out);
    account_answer(request, HISTORY_LOCAL);
    send_and_free(request->wrapper, &message);
    if (!will_report)
        request_free(request);
}

void request_dismiss(struct request *request, struct reason reason)
{
    struct buf message = {0};
    request->reason = reason;
    struct wire_out out = begin_run_locally(request, &message);
    wire_put_bool(&out, "dismissed", true);
    account_answer(request, HISTORY_LOCAL);
    send_and_free(request->wrapper, &message);
    request_free(request);
}

void request_finish(struct request *request, const struct candidate_result *result,
                    struct delivery delivery)
{
    if (request->prediction) {
        prediction_succeeded(request->prediction, result, &delivery);
        return;
    }
    if (request->spot_check) {
        spot_check_conclude(request->spot_check, result);
        return;
    }
    if (delivery.where == HISTORY_REMOTE)
        task_timer_credit(request->task_timer, result->cpu_ms);
    if (verify_sample_draw(request, result))
        return;
    if (delivery.where == HISTORY_CACHE)
        cache_lookup_count_hit(request, delivery.node);
    delivery.was_ahead = request->was_speculative;
    account_answer(request, delivery.where);
    buildlog_answered(request, delivery.node, delivery.where);
    delivery_send(request, &delivery);
    bool is_foreign = verify_is_foreign(request->origin, result);
    provenance_note(request, is_foreign ? result : NULL);
    if (is_foreign)
        spot_check_offer(request, result);
    request_free(request);
}

void request_hold(struct request *request)
{
    change_state(request, REQUEST_HELD);
    cache_lookup_release_lock(request);
    buildlog_held(request);
}

void request_note_preprocessed(struct request *request)
{
    change_state(request, REQUEST_LOOKING_UP_CPP);
}

void request_resume(struct request *request)
{
    if (request_is_local(request)) {
        request_run_locally(request);
        return;
    }
    for (size_t i = 0; request->job && i < COUNT_OF(request->job->leases); i++) {
        const struct dispatch_lease *lease = request->job->leases[i];
        const struct lender_conn *conn = lease ? lease->lender->owner : NULL;
        if (lease && lease->id == request->cache.cpp_lease)
            send_brief(conn->channel, PEER_ANSWER, "lease", lease->id);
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
    task_timer_hear(request->task_timer, message);
    if (wire_type(message) == CONTROL_STREAM)
        generic_task_on_stream(request, message);
    else if (request->state == REQUEST_COMPARING)
        verify_on_comparison(request, message);
    else
        local_trace_on_message(request, message);
    origin_advance(origin);
}

static const struct channel_callbacks wrapper_callbacks = {.received = on_wrapper_spoke,
                                                           .closed = on_wrapper_gone};

void request_adopt(struct request *request, struct request *real)
{
    struct origin *origin = request->origin;
    /* The task stays as the lender signs it, but results are audited for the real variables. */
    struct strings withheld = request->plan.withheld;
    request->plan.withheld = real->plan.withheld;
    real->plan.withheld = withheld;
    request->prediction = NULL;
    request->was_speculative = true;
    buildlog_adopted(request);
    request->reason = (struct reason){0};
    request->wrapper = real->wrapper;
    request->pid = real->pid;
    request->has_own_mounts = real->has_own_mounts;
    request->task_timer = real->task_timer;
    real->task_timer = NULL;
    TAILQ_INSERT_AFTER(&origin->requests, real, request, in_origin);
    TAILQ_REMOVE(&origin->requests, real, in_origin);
    channel_listen(request->wrapper, &wrapper_callbacks, request);
    request_free(real);
}

void request_look_up(struct request *request)
{
    change_state(request, REQUEST_LOOKING_UP);
    cache_lookup_begin(request);
}

void request_dispatch(struct request *request)
{
    struct origin *origin = request->origin;
    buildlog_missed(request);
    lookahead_note_miss(request);
    if (!origin->may_borrow) {
        request_fall_back(request, reason_of(REASON_FORBIDDEN));
        return;
    }
    change_state(request, REQUEST_DISPATCHED);
    struct estimate estimate = estimates_guess(&origin->estimates, &request->plan);
    bool needs_same_cpu = request->plan.needs_same_cpu;
    request->job = request->prediction || request->spot_check
                       ? dispatch_add_speculative_job(&origin->dispatch, request, estimate.cpu_ms,
                                                      needs_same_cpu)
                       : dispatch_add_job(&origin->dispatch, uv_now(origin->loop), request,
                                          estimate.cpu_ms, needs_same_cpu);
    dispatch_expect_memory(&origin->dispatch, request->job, estimate.memory_mb);
    request->job->most_mb = estimates_most_mb(&origin->estimates, &request->plan);
    arch_match_classify(request);
    generic_task_constrain_job(request);
    if (request->spot_check) {
        request->job->only_lender = spot_check_conn(origin)->lender;
        request->job->is_open_ended = true; /* or peers would be woken to race it */
    }
}

/* False if it may travel. */
static bool must_run_locally(struct request *request, const wire_value *message, struct reason *why)
{
    const struct plan *plan = &request->plan;
    const char *link_reason = local_exec_reason_to_link(request->origin, plan);
    char own_reason[LIMIT_REASON];
    if (plan->placement != PLACE_ANYWHERE)
        *why = reason_format(REASON_COMMAND, "%s", plan->reason);
    else if (wire_text(message, "home", own_reason, sizeof own_reason))
        *why = reason_format(wire_bool(message, "limited") ? REASON_ULIMIT : REASON_COMMAND, "%s",
                             own_reason);
    else if (!sees_what_the_node_sees(request))
        *why = reason_of(REASON_CONTAINER);
    else if (link_reason)
        *why = reason_format(REASON_LINK, "%s", link_reason);
    else
        return false;
    return true;
}

/* Returns the task's whole environment, for the caller to free. A build can hold thousands of
 * requests, so they keep only what travels. */
static struct strings make_plan(struct request *request, bool uses_cache)
{
    struct strings env = request->task.env;
    plan_make(request->origin->planner, &request->task, &request->plan);
    buildlog_begin(request);
    request->cache_mode = uses_cache ? cache_lookup_mode(&env) : CACHE_OFF;
    request->task.env = request->plan.env;
    return env;
}

struct request *request_plan_ahead(struct origin *origin, struct prediction *prediction,
                                   struct task task, bool is_reproducible)
{
    struct request *request = mem_new(sizeof *request);
    request->origin = origin;
    request->prediction = prediction;
    request->task = task;
    request->is_reproducible = is_reproducible;
    struct strings env = make_plan(request, true);
    strings_free(&env);
    return request;
}

struct request *request_repeat(struct request *request, struct spot_check *check)
{
    struct request *repeat = mem_new(sizeof *repeat);
    repeat->origin = request->origin;
    repeat->spot_check = check;
    repeat->task = request->task;
    repeat->plan = request->plan;
    request->task = (struct task){0};
    request->plan = (struct plan){0};
    strings_free(&repeat->task.assumed_dirs);
    change_state(repeat, REQUEST_HELD);
    return repeat;
}

static void place(struct request *request, const wire_value *message)
{
    request->is_reproducible = wire_bool(message, "reproducible");
    struct strings env =
        make_plan(request, !request->task.is_generic || wire_bool(message, "cache"));
    generic_task_open(request, message);
    bool is_local = must_run_locally(request, message, &request->reason);
    /* A link that is quicker here than on a peer is quicker still if it has been made already. */
    bool is_adopted =
        (!is_local || request->reason.code == REASON_LINK) && lookahead_match(request, &env);
    strings_free(&env);
    if (is_adopted)
        return;
    if (!is_local) {
        request_look_up(request);
    } else if (request->plan.placement == PLACE_LOCAL_NOW) {
        request_run_locally(request);
    } else {
        lookahead_note_miss(request);
        request_fall_back(request, request->reason);
    }
}

void request_open(struct origin *origin, struct channel *wrapper, pid_t pid,
                  const wire_value *message)
{
    struct request *request = mem_new(sizeof *request);
    struct err err;
    request->origin = origin;
    request->wrapper = wrapper;
    request->pid = pid;
    request->task_timer = task_timer_open(&origin->timers, pid);
    TAILQ_INSERT_TAIL(&origin->requests, request, in_origin);
    channel_listen(wrapper, &wrapper_callbacks, request);
    if (task_read(&request->task, message, &err))
        request_fall_back(request, reason_format(REASON_COMMAND, "%s", err.text));
    else
        place(request, message);
}
