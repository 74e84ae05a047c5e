#include "node/origin/request.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "node/control/payload.h"
#include "node/io/send.h"
#include "node/origin/arch_match.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/generic_task.h"
#include "node/origin/local_exec.h"
#include "node/origin/local_trace.h"
#include "node/origin/lookahead.h"
#include "node/origin/prediction.h"
#include "node/origin/provenance.h"
#include "node/origin/spot_check.h"
#include "node/origin/task_tracker.h"
#include "node/origin/verify.h"
#include "node/preload/environment.h"
#include "node/proto/control.h"
#include "node/proto/peer.h"

void request_set_state(struct request *request, enum request_state state)
{
    struct origin *origin = request->origin;
    assert(request_state_may_move(request->state, state));
    if (request->state == REQUEST_DISPATCHED) {
        dispatch_remove_job(&origin->dispatch, request->job);
        request->job = NULL;
        /* A lookup for a lender's sake must not finish a command that has begun to run here. */
        cache_lookup_cancel_cpp(request);
    } else if (request->state == REQUEST_AWAITING_CORE) {
        TAILQ_REMOVE(&origin->local_queue, request, in_local_queue);
        origin->local_queued--;
    }
    request->state = state;
}

void request_end(struct request *request)
{
    struct origin *origin = request->origin;
    request_set_state(request, REQUEST_DONE);
    if (request->tracker) {
        TAILQ_REMOVE(&origin->requests, request, in_origin);
        task_tracker_release(request);
    } else {
        buildlog_discard(request->log);
    }
    origin->generics_to_review -= request->generic.is_reviewed;
    cache_lookup_release_lock(request);
    cache_lookup_cancel_cpp(request);
    TAILQ_INSERT_TAIL(&origin->ended, request, in_origin);
}

void request_free_ended(struct origin *origin)
{
    for (struct request *request = TAILQ_FIRST(&origin->ended), *next; request; request = next) {
        next = TAILQ_NEXT(request, in_origin);
        cache_lookup_free(&request->cache);
        access_log_free(&request->local_trace.preprocessing);
        verify_sample_free(&request->sample);
        request->task.env = (struct strings){0};
        task_free(&request->task);
        plan_free(&request->plan);
        free(request->early_output);
        observations_free(&request->early_observed);
        free(request);
    }
    TAILQ_INIT(&origin->ended);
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
    log_debug("falling back to a local run: %s", reason.text);
    if (request->generic.is_pinned) {
        request_set_state(request, REQUEST_REFUSED);
        return;
    }
    request_set_state(request, REQUEST_AWAITING_CORE);
    if (!origin->local_queued++)
        origin->local_moved_at = uv_now(origin->loop);
    TAILQ_INSERT_TAIL(&origin->local_queue, request, in_local_queue);
}

/* What a local run is to report, as the state that waits for it. May fill `preprocess`. */
static enum request_state choose_report(const struct request *request, struct strings *preprocess)
{
    if (request->reason.code == REASON_VERIFYING)
        return request->sample.result.size ? REQUEST_COMPARING : REQUEST_DONE;
    if (request->cache.params.mode == CACHE_OFF || request->task.is_generic)
        return REQUEST_DONE;
    if (request->state == REQUEST_LOCAL &&
        cache_key_cpp_command(&request->task, &request->cache.params, preprocess))
        return REQUEST_PREPROCESSING;
    return REQUEST_TRACING;
}

/* Tells the wrapper of a local request what to run next. */
static void instruct_wrapper(struct request *request)
{
    struct strings preprocess = {0};
    struct buf message = {0};
    enum request_state next = choose_report(request, &preprocess);
    bool is_traced = next == REQUEST_PREPROCESSING || next == REQUEST_TRACING;
    struct wire_out out =
        WIRE_BEGIN(&message, control_run_local,
                   .node = span_of_text(request->origin->options.credentials->name),
                   .reason = span_of_text(request->reason.text), .trace = is_traced,
                   .probe = request->cache.params.is_probe);
    if (is_traced) {
        buildlog_not_stored(request->log, "it failed or was stopped"); /* unless it reports */
        channel_expect_fd(request->wrapper);
    }
    if (next == REQUEST_PREPROCESSING)
        wire_put_strings(&out, WIRE_KEY(control_run_local, preprocess), &preprocess);
    if (next == REQUEST_COMPARING) {
        struct span result = buf_span(&request->sample.result);
        channel_attach(request->wrapper,
                       payload_put(&out, WIRE_KEY(control_run_local, compare), result));
        wire_put_strings(&out, WIRE_KEY(control_run_local, outputs), &request->plan.outputs);
    }
    send_and_free(request->wrapper, &message);
    strings_free(&preprocess);
    buf_free(&request->sample.result);
    if (next == REQUEST_DONE)
        request_end(request);
    else
        request_set_state(request, next);
}

void request_run_locally(struct request *request, struct local_task *core)
{
    request_set_state(request, REQUEST_LOCAL);
    task_tracker_run_locally(request, core);
    buildlog_local_run_started(request->log);
    provenance_note(request, NULL);
    instruct_wrapper(request);
}

void request_dismiss(struct request *request, struct reason reason)
{
    SEND(request->wrapper, control_run_local,
         .node = span_of_text(request->origin->options.credentials->name),
         .reason = span_of_text(reason.text), .dismissed = true);
    bool will_run = !request->generic.is_pinned && !request->generic.is_stopping;
    if (will_run && !request_state_is_local(request->state)) {
        request->reason = reason;
        task_tracker_run_locally(request, NULL);
    }
    request_end(request);
}

static void deliver(struct request *request, const struct candidate_result *candidate)
{
    struct buf message = {0};
    bool is_own = candidate->where == WHERE_LOCAL;
    if (is_own)
        request->reason = reason_of(REASON_COMPILED_AHEAD);
    struct wire_out out =
        WIRE_BEGIN(&message, control_done, .node = span_of_text(candidate->node),
                   .cached = candidate->where == WHERE_CACHE, .ahead = request->was_speculative,
                   .run = request->answered_lease,
                   .reason = is_own ? span_of_text(request->reason.text) : (struct span){0});
    channel_attach(request->wrapper,
                   payload_put(&out, WIRE_KEY(control_done, result), candidate->result));
    send_and_free(request->wrapper, &message);
    task_tracker_deliver(request, candidate);
    buildlog_result_ready(request->log, candidate->where);

    bool is_foreign = verify_is_foreign(request->origin, candidate);
    provenance_note(request, is_foreign ? candidate : NULL);
    if (is_foreign)
        spot_check_offer(request, candidate);
    request_end(request);
}

static void verify_locally(struct request *request, const struct candidate_result *candidate)
{
    if (verify_sample_take(&request->sample, request, candidate))
        buf_try_append(&request->sample.result, candidate->result, NULL);
    cache_lookup_cancel_cpp(request);
    cache_lookup_release_lock(request);
    request->reason = reason_of(REASON_VERIFYING);
    if (request_state_is_local(request->state))
        instruct_wrapper(request);
    else
        request_fall_back(request, request->reason);
}

void request_finish(struct request *request, const struct candidate_result *candidate)
{
    if (request->prediction) {
        buildlog_result_ready(request->log, candidate->where);
        prediction_succeeded(request->prediction, candidate);
    } else if (request->spot_check) {
        spot_check_conclude(request->spot_check, candidate);
    } else if (verify_is_due(request, candidate)) {
        verify_locally(request, candidate);
    } else {
        deliver(request, candidate);
    }
}

void request_hold(struct request *request)
{
    request_set_state(request, REQUEST_HELD);
    cache_lookup_release_lock(request);
}

void request_resume(struct request *request)
{
    if (request_state_is_local(request->state)) {
        instruct_wrapper(request);
        return;
    }
    for (size_t i = 0; request->job && i < COUNT_OF(request->job->leases); i++) {
        const struct dispatch_lease *lease = request->job->leases[i];
        const struct lender_conn *conn = lease ? lease->lender->owner : NULL;
        if (lease && lease->id == request->cache.cpp_lease)
            SEND(conn->channel, peer_answer, .lease = lease->id);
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
    request_end(request);
    origin_advance(origin);
}

static void on_wrapper_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct request *request = context;
    struct origin *origin = request->origin;
    task_tracker_on_message(request->tracker, message);
    if (wire_type(message) == CONTROL_STREAM)
        generic_task_on_stream(request, message);
    else if (request->state == REQUEST_COMPARING)
        verify_on_comparison(request, message);
    else
        local_trace_on_message(request, message);
    origin_advance(origin);
}

static const struct channel_callbacks wrapper_callbacks = {.received = on_wrapper_message,
                                                           .closed = on_wrapper_gone};

void request_adopt(struct request *request, struct request *real)
{
    struct origin *origin = request->origin;
    /* The task stays as the lender signs it, but results are validated for the real variables. */
    struct strings withheld = request->plan.withheld;
    request->plan.withheld = real->plan.withheld;
    real->plan.withheld = withheld;
    request->prediction = NULL;
    request->was_speculative = true;
    request->running_since_us = clock_us();
    buildlog_asked_for(request->log);
    request->reason = (struct reason){0};
    request->wrapper = real->wrapper;
    request->pid = real->pid;
    request->has_own_mounts = real->has_own_mounts;
    request->tracker = real->tracker;
    real->tracker = NULL;
    TAILQ_INSERT_AFTER(&origin->requests, real, request, in_origin);
    TAILQ_REMOVE(&origin->requests, real, in_origin);
    channel_listen(request->wrapper, &wrapper_callbacks, request);
    request_end(real);
}

void request_look_up(struct request *request)
{
    request_set_state(request, REQUEST_LOOKING_UP);
    cache_lookup_begin(request);
}

void request_dispatch(struct request *request)
{
    struct origin *origin = request->origin;
    struct cache_query query = cache_lookup_query(request);
    buildlog_cache_missed(request->log, &query);
    lookahead_note_miss(request);
    if (request->plan.placement == PLACE_PROBE) {
        request_fall_back(request, request->reason);
        return;
    }
    if (!origin->may_borrow) {
        request_fall_back(request, reason_of(REASON_FORBIDDEN));
        return;
    }
    request_set_state(request, REQUEST_DISPATCHED);
    struct estimate estimate = estimates_guess(&origin->estimates, &request->plan);
    bool needs_same_cpu = request->plan.needs_same_cpu;
    request->job = request->prediction || request->spot_check
                       ? dispatch_add_speculative_job(&origin->dispatch, request, estimate.cpu_ms,
                                                      needs_same_cpu)
                       : dispatch_add_job(&origin->dispatch, uv_now(origin->loop), request,
                                          estimate.cpu_ms, needs_same_cpu);
    dispatch_expect_memory(&origin->dispatch, request->job, estimate.memory_mb);
    request->job->most_ms = estimates_most_ms(&origin->estimates, &request->plan);
    request->job->most_mb = estimates_most_mb(&origin->estimates, &request->plan);
    if (request->prediction && request->prediction->is_urgent)
        dispatch_make_urgent(&origin->dispatch, request->job);
    arch_match_classify(request);
    generic_task_constrain_job(request);
    if (request->spot_check) {
        request->job->only_lender = spot_check_conn(origin)->lender;
        request->job->is_open_ended = true; /* or peers would be woken to race it */
    }
}

/* Returns the task's whole environment, for the caller to free. A build can hold thousands of
 * requests, so they keep only what is sent. */
static struct strings make_plan(struct request *request, bool uses_cache)
{
    struct strings env = request->task.env;
    plan_make(request->origin->planner, &request->task, &request->plan);
    enum cache_mode mode = cache_lookup_mode(&env);
    request->log = buildlog_begin(request->origin->buildlog, &request->task, &request->plan,
                                  mode == CACHE_OFF);
    request->cache_mode = uses_cache ? mode : CACHE_OFF;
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
    request_set_state(repeat, REQUEST_HELD);
    return repeat;
}

static struct route choose_route(struct request *request, const struct control_run *run)
{
    const struct plan *plan = &request->plan;
    char wrapper_reason[LIMIT_REASON];
    bool has_reason = span_to_text(run->local_reason, wrapper_reason, sizeof wrapper_reason);
    return request_route(&(struct route_inputs){
        .plan = plan,
        .wrapper_reason = has_reason ? wrapper_reason : NULL,
        .is_limited = run->limited,
        .is_in_container = plan_is_whole(plan) && !sees_what_the_node_sees(request),
        .link_reason = local_exec_reason_to_link(request->origin, plan)});
}

static void place(struct request *request, struct control_run run)
{
    request->is_reproducible = run.reproducible;
    struct strings env = make_plan(request, !request->task.is_generic || run.cache);
    generic_task_open(request, &run);
    struct route route = choose_route(request, &run);
    request->reason = route.reason;
    if (route.may_adopt)
        lookahead_match(request, &env);
    if (strings_value(&env, ENV_BUILD_LINKING))
        local_exec_free_core_above(request->origin, request->pid);
    strings_free(&env);
    if (request->state == REQUEST_DONE)
        return;
    if (route.next == REQUEST_LOOKING_UP) {
        request_look_up(request);
    } else if (route.next == REQUEST_LOCAL) {
        request_run_locally(request, NULL);
    } else {
        lookahead_note_miss(request);
        request_fall_back(request, route.reason);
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
    request->tracker = task_tracker_open(origin, pid);
    TAILQ_INSERT_TAIL(&origin->requests, request, in_origin);
    channel_listen(wrapper, &wrapper_callbacks, request);
    if (task_read(&request->task, message, &err))
        request_fall_back(request, reason_format(REASON_COMMAND, "%s", err.text));
    else
        place(request, WIRE_READ(control_run, message));
}
