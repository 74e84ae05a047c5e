#include "node/origin/prediction.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/path.h"
#include "node/origin/lender_conn.h"
#include "node/origin/request.h"
#include "node/origin/result_check.h"
#include "toolchain/compiler/compiler.h"

#define MOST_ATTEMPTS 8
/* Even a compile that fails at once has cost a round of messages. */
#define LEAST_COST_MS 20

static const char *name_of(const struct prediction *prediction)
{
    const char *source = command_source(prediction->invocation.argv.items);
    return source ? source : prediction->invocation.argv.items[0];
}

static void set_cost(struct prediction *prediction, uint32_t ms)
{
    prediction->speculation->budget.open_ms += (uint64_t)ms - prediction->cost_ms;
    prediction->cost_ms = ms;
}

/* Its request and its result become the caller's, who also accounts for their cost. */
static void leave_state(struct prediction *prediction, enum prediction_state next)
{
    struct speculation *speculation = prediction->speculation;
    if (prediction->state == PREDICTION_BLOCKED || prediction->state == PREDICTION_HELD)
        LIST_REMOVE(prediction, in_waiting);
    speculation->active -= prediction->state == PREDICTION_ACTIVE;
    invalidation_free(&prediction->invalidation);
    set_cost(prediction, 0);
    if (prediction->held)
        speculation->budget.held_bytes -= prediction->held->size;
    prediction->request = NULL;
    prediction->held = NULL;
    prediction->state = next;
    speculation->has_restarts |= next == PREDICTION_PENDING;
    if (next == PREDICTION_DONE) {
        speculation->invocation_bytes -= invocation_size(&prediction->invocation);
        invocation_free(&prediction->invocation);
    }
}

static bool has_run(const struct request *request)
{
    return request->state == REQUEST_HELD || (request->job && request->job->leases[0]);
}

static void discard(struct prediction *prediction, enum prediction_state next)
{
    if (prediction->request && has_run(prediction->request))
        prediction->speculation->budget.wasted_ms += prediction->cost_ms;
    if (prediction->request)
        request_end(prediction->request);
    struct speculative_result *held = prediction->held;
    leave_state(prediction, next);
    speculative_result_free(held);
}

void prediction_renew(struct prediction *prediction, struct invocation *invocation)
{
    prediction->invocation = *invocation;
    prediction->speculation->invocation_bytes += invocation_size(invocation);
    prediction->attempts = 0;
    prediction->state = PREDICTION_PENDING;
    *invocation = (struct invocation){0};
}

/* Throws away what has been done for it, and makes it pending if it has attempts left. */
static void restart(struct prediction *prediction)
{
    discard(prediction,
            prediction->attempts < MOST_ATTEMPTS ? PREDICTION_PENDING : PREDICTION_DONE);
}

void prediction_give_up(struct prediction *prediction)
{
    discard(prediction, PREDICTION_DONE);
}

static void await_change(struct prediction *prediction, const struct observations *observed)
{
    struct speculation *speculation = prediction->speculation;
    invalidation_fill(&prediction->invalidation, observed, speculation->origin->file_cache);
    LIST_INSERT_HEAD(&speculation->waiting, prediction, in_waiting);
}

static void block(struct prediction *prediction, const struct observations *observed)
{
    discard(prediction, PREDICTION_BLOCKED);
    await_change(prediction, observed);
}

/* Its entry in the file cache if `path` does not exist, else NULL. */
static struct cached_path *find_absent(struct origin *origin, const char *path)
{
    struct file_cache *file_cache = origin_file_cache(origin);
    struct cached_path *item = file_cache_find(file_cache, path);
    if (item)
        file_cache_refresh(file_cache, item);
    return item && item->kind == FACT_ABSENT ? item : NULL;
}

/* Many recipes make their object's directory just before they compile. */
static void assume_output_dirs(struct request *request)
{
    struct strings *assumed = &request->task.assumed_dirs;
    for (size_t i = 0; i < request->plan.outputs.count; i++) {
        char *dir = path_parent(request->plan.outputs.items[i]);
        const struct cached_path *item = find_absent(request->origin, dir);
        for (; item && item->kind == FACT_ABSENT; item = item->parent)
            if (!strings_contain(assumed, item->path) && assumed->count < LIMIT_ASSUMED_DIRS)
                strings_add(assumed, item->path);
        free(dir);
    }
}

/* NULL if its program is unknown. */
static struct request *plan_request(struct prediction *prediction)
{
    const struct speculation *speculation = prediction->speculation;
    struct task task;
    if (!build_context_make_task(&speculation->context, &prediction->invocation, &task))
        return NULL;
    return request_plan_ahead(speculation->origin, prediction, task,
                              speculation->context.is_reproducible);
}

void prediction_review_context(struct prediction *prediction)
{
    struct request *planned = plan_request(prediction);
    if (!planned || !build_context_matches(planned, prediction->request))
        restart(prediction);
    if (planned)
        request_end(planned);
}

void prediction_start(struct prediction *prediction)
{
    struct speculation *speculation = prediction->speculation;
    const char *source = command_source(prediction->invocation.argv.items);
    char *path = path_join(prediction->invocation.cwd, source ? source : ".");
    struct cached_path *absent = find_absent(speculation->origin, path);
    free(path);
    if (absent) {
        log_debug("%s waits for %s", name_of(prediction), absent->path);
        block(prediction, &(struct observations){.ids = {.items = &absent->id, .count = 1}});
        return;
    }
    prediction->request = plan_request(prediction);
    if (!prediction->request) {
        prediction_give_up(prediction);
    } else if (prediction->request->plan.placement != PLACE_ANYWHERE) {
        log_debug("%s is not run ahead: %s", name_of(prediction), prediction->request->plan.reason);
        prediction_give_up(prediction);
    } else {
        assume_output_dirs(prediction->request);
        prediction->state = PREDICTION_ACTIVE;
        prediction->attempts++;
        speculation->active++;
        set_cost(prediction, prediction->expected_ms);
        request_look_up(prediction->request);
    }
}

void prediction_succeeded(struct prediction *prediction, const struct candidate_result *candidate)
{
    struct speculation *speculation = prediction->speculation;
    set_cost(prediction, candidate->cpu_ms);
    request_hold(prediction->request);
    /* Those that were under way when the limit was reached may take as much again. */
    if (speculation->budget.held_bytes + candidate->result.size > 2 * speculation->most_bytes) {
        log_debug("%s is too large to hold", name_of(prediction));
        prediction_give_up(prediction);
        return;
    }
    prediction->held = speculative_result_new(prediction->request, candidate);
    prediction->state = PREDICTION_HELD;
    speculation->active--;
    speculation->budget.held_bytes += prediction->held->size;
    await_change(prediction, &prediction->held->observed);
}

void prediction_failed(struct prediction *prediction, const struct observations *observed,
                       uint32_t cpu_ms)
{
    prediction->speculation->budget.wasted_ms += MAX_OF(cpu_ms, LEAST_COST_MS);
    set_cost(prediction, 0);
    if (observed)
        block(prediction, observed);
    else
        restart(prediction);
}

/* Fails unless what has been done for it can answer the real request. */
static int check_usable(struct prediction *prediction, const struct request *real, struct err *why)
{
    const struct request *request = prediction->request;
    const struct strings *assumed = &request->task.assumed_dirs;
    struct stat status;
    for (size_t i = 0; i < assumed->count; i++)
        if (lstat(assumed->items[i], &status) || !S_ISDIR(status.st_mode))
            return err_set(why, "%s has not been made", assumed->items[i]);
    if (prediction->held)
        return speculative_result_check(prediction->held, real, why);
    /* One that is under way may be searching the cache by what it has preprocessed. */
    return result_check_is_fresh(real, &request->cache.cpp_inputs, why) ? 0 : -1;
}

enum prediction_use prediction_match(struct prediction *prediction, struct request *real)
{
    struct request *request = prediction->request;
    struct speculative_result *held = prediction->held;
    if (request && !build_context_matches(request, real)) {
        log_debug("%s was started with other variables or settings", name_of(prediction));
        prediction_give_up(prediction);
        return PREDICTION_MISMATCHED;
    }
    struct err why;
    bool was_started = request && has_run(request);
    if (!was_started || check_usable(prediction, real, &why)) {
        if (was_started)
            log_debug("%s was compiled ahead in vain: %s", name_of(prediction), why.text);
        prediction_give_up(prediction);
        return PREDICTION_UNUSED;
    }
    prediction->speculation->budget.used_ms += prediction->cost_ms;
    leave_state(prediction, PREDICTION_DONE);
    request_adopt(request, real);
    if (held)
        request_finish(request, &held->candidate);
    else
        lender_conn_promote(request->job);
    speculative_result_free(held);
    return PREDICTION_USED;
}

static void restart_broken(struct speculation *speculation, const struct cached_path *changed)
{
    const struct file_cache *file_cache = speculation->origin->file_cache;
    for (struct prediction *prediction = LIST_FIRST(&speculation->waiting), *next; prediction;
         prediction = next) {
        next = LIST_NEXT(prediction, in_waiting);
        if (changed && !invalidation_matches(&prediction->invalidation, file_cache, changed))
            continue;
        log_debug("%s starts again for %s", name_of(prediction),
                  changed ? changed->path : "a new file cache");
        restart(prediction);
    }
}

void speculation_review(struct speculation *speculation)
{
    const struct file_cache *file_cache = origin_file_cache(speculation->origin);
    if (speculation->file_cache_serial != speculation->origin->file_cache_serial) {
        restart_broken(speculation, NULL);
        speculation->file_cache_serial = speculation->origin->file_cache_serial;
        speculation->changed_at = file_cache->changed.count;
    }
    while (speculation->changed_at < file_cache->changed.count) {
        const struct cached_path *item = file_cache->changed.items[speculation->changed_at++];
        /* It is listed as changed again when its writer closes it. */
        if (!item->is_being_written)
            restart_broken(speculation, item);
    }
}
