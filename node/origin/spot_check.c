#include "node/origin/spot_check.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "node/origin/blocklist.h"
#include "node/origin/local_exec.h"
#include "node/origin/request.h"
#include "node/origin/verify.h"
#include "toolchain/action/result_digest.h"

#define CHECKS_PER_PEER 2
/* A build has steps that the node does not see. */
#define IDLE_MS 3000
/* Or two runs that record the time in seconds would agree, against an honest peer. */
#define CLOCK_TICK_MS 1100
/* An idle core that has not taken a check by now lacks the memory for it. */
#define PATIENCE_MS 10000
/* The loop waits while a result is hashed. */
#define MOST_HASHED (32 * MIB)
/* Rough figures. */
#define PLAN_BYTES (16 * KIB)
#define PATH_BYTES 64

struct spot_check {
    struct request *request; /* dispatched while it runs */
    struct verify_sample sample;
    struct result_digest claim;
    uint32_t offered; /* how many of its signer's results it and its siblings were drawn from */
    size_t size;
    int64_t drawn_ns; /* by the clock that stamps files */

    bool has_differed;
    struct result_digest first_run; /* if so */
    uint64_t started_at;
    bool was_leased;
};

static const char *name_of(const struct spot_check *check)
{
    return path_name(plan_name(&check->request->plan));
}

static void free_check(struct spot_check *check)
{
    if (check->request)
        request_end(check->request);
    verify_sample_free(&check->sample);
    result_digest_free(&check->claim);
    result_digest_free(&check->first_run);
    free(check);
}

static void drop(struct spot_check *check)
{
    struct spot_checks *checks = &check->request->origin->spot_checks;
    for (size_t i = checks->drawn.count; i--;)
        if (checks->drawn.items[i] == check)
            VEC_SWAP_REMOVE(checks->drawn, i);
    if (checks->running == check)
        checks->running = NULL;
    checks->bytes -= check->size;
    free_check(check);
}

void spot_check_drop_all(struct origin *origin)
{
    struct spot_checks *checks = &origin->spot_checks;
    for (size_t i = checks->drawn.count; i--;)
        drop(checks->drawn.items[i]);
    free(checks->drawn.items);
    *checks = (struct spot_checks){0};
}

void spot_check_abandon(struct spot_check *check, const char *why)
{
    log_debug("a peer's result for %s could not be checked: %s", name_of(check), why);
    drop(check);
}

static bool digest_of(struct span bytes, struct result_digest *digest)
{
    struct result result;
    if (result_parse(&result, bytes, NULL))
        return false;
    bool is_made = !result_digest_make(digest, &result, MOST_HASHED);
    result_free(&result);
    return is_made;
}

static size_t size_of_strings(const struct strings *list)
{
    size_t size = 0;
    for (size_t i = 0; i < list->count; i++)
        size += PATH_BYTES + strlen(list->items[i]);
    return size;
}

static size_t size_of(const struct spot_check *check, const struct request *request)
{
    const struct observations *inputs = &check->sample.inputs;
    size_t size = PLAN_BYTES + size_of_strings(&request->task.argv) +
                  size_of_strings(&request->plan.env) + size_of_strings(&inputs->absent) +
                  inputs->ids.count * sizeof *inputs->ids.items;
    for (size_t i = 0; i < check->claim.files.count; i++)
        size += PATH_BYTES + strlen(check->claim.files.items[i].path);
    return size;
}

/* Reservoir sampling: each of a peer's results is as likely to be checked as any other, and a build
 * of any size pays for drawing only a few. Returns how many have been offered, or 0 if this one is
 * passed over. `replaced` gets the check that it is to replace, if any. */
static uint32_t draw(struct spot_checks *checks, const struct node_id *signer,
                     struct spot_check **replaced)
{
    struct spot_check *siblings[CHECKS_PER_PEER];
    uint32_t count = 0, offered = 1;
    for (size_t i = 0; i < checks->drawn.count && count < CHECKS_PER_PEER; i++) {
        struct spot_check *check = checks->drawn.items[i];
        if (node_id_equal(&check->sample.signer, signer)) {
            siblings[count++] = check;
            offered = ++check->offered;
        }
    }
    if (count < CHECKS_PER_PEER)
        return checks->drawn.count < LIMIT_SPOT_CHECKS ? offered : 0;
    uint32_t place = randombytes_uniform(offered);
    *replaced = place < CHECKS_PER_PEER ? siblings[place] : NULL;
    return *replaced ? offered : 0;
}

struct lender_conn *spot_check_conn(const struct origin *origin)
{
    const struct node_id *service = &origin->service;
    if (origin->has_service) {
        struct lender_conn *conn = hashmap_get(&origin->conns, span_of(service, sizeof *service));
        return conn && conn->lender->slots ? conn : NULL;
    }
    return origin->options.can_sandbox(origin->options.context) ? origin->own_conn : NULL;
}

/* The inputs of a probe or a partition are soon deleted, and clang-tidy leaves no object. */
static bool can_be_checked(const struct plan *plan)
{
    return plan->is_repeatable && plan->placement == PLACE_ANYWHERE &&
           plan->product != PRODUCT_PARTITION && plan->family != COMPILER_CLANG_TIDY;
}

void spot_check_offer(struct request *request, const struct candidate_result *candidate)
{
    struct origin *origin = request->origin;
    struct spot_checks *checks = &origin->spot_checks;
    struct node_id signer = node_id_of(candidate->signer);
    struct spot_check *replaced = NULL;
    if (!origin->verify_percent || !(origin->options.slots || origin->has_service) ||
        (origin->has_service && node_id_equal(&signer, &origin->service)) ||
        !can_be_checked(&request->plan))
        return;
    uint32_t offered = draw(checks, &signer, &replaced);
    if (!offered)
        return;
    struct spot_check *check = mem_new(sizeof *check);
    bool is_comparable = verify_sample_take(&check->sample, request, candidate);
    if (is_comparable)
        is_comparable = digest_of(candidate->result, &check->claim);
    check->offered = offered;
    check->drawn_ns = clock_read_ns(CLOCK_REALTIME);
    check->size = size_of(check, request);
    if (!is_comparable || checks->bytes + check->size > LIMIT_SPOT_CHECK_BYTES) {
        free_check(check);
        return;
    }
    if (replaced)
        drop(replaced);
    check->request = request_repeat(request, check);
    checks->bytes += check->size;
    VEC_PUSH(checks->drawn, check);
}

static void stop(struct origin *origin, uint64_t pause_ms)
{
    struct spot_checks *checks = &origin->spot_checks;
    if (checks->running)
        request_hold(checks->running->request);
    checks->running = NULL;
    checks->resumes_at = uv_now(origin->loop) + pause_ms;
}

void spot_check_give_way(struct origin *origin)
{
    if (origin->spot_checks.running)
        log_debug("the check of %s gives way", name_of(origin->spot_checks.running));
    stop(origin, IDLE_MS);
}

bool spot_check_is_running(const struct origin *origin)
{
    const struct spot_check *check = origin->spot_checks.running;
    return check && check->request->job->leases[0];
}

static bool has_idle_core(const struct lender_conn *conn)
{
    const struct origin_options *options = &conn->origin->options;
    return conn->lender->is_own ? options->has_idle_core(options->context)
                                : conn->member.status.running < conn->lender->slots;
}

static void start(struct spot_check *check, struct lender_conn *conn)
{
    struct origin *origin = conn->origin;
    if (storage_blocks_node(remote_cache_storage(origin->options.remote_cache),
                            &check->sample.signer)) {
        drop(check);
        return;
    }
    if (!verify_sample_inputs_hold(&check->sample, origin)) {
        spot_check_abandon(check, "its inputs have changed");
        return;
    }
    if (conn->lender->is_own) {
        conn->lender->slots = 1;
        conn->lender->spare_mb = MAX_OF(local_exec_spare_mb(origin), 1);
    }
    log_debug("checking a peer's result for %s", name_of(check));
    check->started_at = uv_now(origin->loop);
    check->was_leased = false;
    origin->spot_checks.running = check;
    request_dispatch(check->request);
}

/* A lender hands a check back when somebody else wants the core. */
static void watch(struct origin *origin, struct spot_check *check)
{
    if (spot_check_is_running(origin))
        check->was_leased = true;
    else if (check->was_leased)
        spot_check_give_way(origin);
    else if (uv_now(origin->loop) - check->started_at > PATIENCE_MS)
        spot_check_abandon(check, "no sandbox here would take it");
}

bool spot_check_tick(struct origin *origin)
{
    struct spot_checks *checks = &origin->spot_checks;
    if (!checks->drawn.count)
        return false;
    struct lender_conn *conn = spot_check_conn(origin);
    if (!conn || !TAILQ_EMPTY(&origin->requests) || !LIST_EMPTY(&origin->lookaheads) ||
        origin->local_count)
        spot_check_give_way(origin);
    else if (checks->running)
        watch(origin, checks->running);
    else if (uv_now(origin->loop) >= checks->resumes_at && has_idle_core(conn))
        start(checks->drawn.items[0], conn);
    /* Local commands may be all that keeps this PC from lending. */
    return conn || origin->local_count;
}

/* A cached result may have been accepted on fewer observations than a run makes. */
static bool has_read_newer_file(const struct spot_check *check, const struct result_digest *run,
                                const struct observations *observed)
{
    for (size_t i = 0; i < observed->ids.count; i++) {
        const struct cached_path *item =
            file_cache_by_id(check->request->origin->file_cache, observed->ids.items[i]);
        if (item && (item->kind == FACT_FILE || item->kind == FACT_SYMLINK) &&
            clock_nanoseconds(item->status.st_ctim) > check->drawn_ns &&
            !result_digest_has(run, item->path))
            return true;
    }
    return false;
}

static void compare_run(struct spot_check *check, struct result_digest *run,
                        const struct candidate_result *candidate)
{
    struct origin *origin = check->request->origin;
    const struct verify_sample *sample = &check->sample;
    const struct strings *outputs = &check->request->plan.outputs;
    if (!result_digest_diff(run, &check->claim, outputs)) {
        log_debug("a peer's result for %s is verified", name_of(check));
        drop(check);
    } else if (!candidate->has_blind_writes) {
        spot_check_abandon(check, "it reads its own output");
    } else if (!verify_sample_inputs_hold(sample, origin) ||
               has_read_newer_file(check, run, candidate->observed)) {
        spot_check_abandon(check, "its inputs have changed");
    } else if (!check->has_differed) {
        check->has_differed = true;
        check->first_run = *run;
        *run = (struct result_digest){0};
        stop(origin, CLOCK_TICK_MS);
    } else if (result_digest_diff(run, &check->first_run, outputs)) {
        spot_check_abandon(check, "two runs here differ from each other too");
    } else {
        blocklist_add(origin, &sample->signer, sample->has_lender ? &sample->lender : NULL,
                      name_of(check));
        drop(check);
    }
}

void spot_check_conclude(struct spot_check *check, const struct candidate_result *candidate)
{
    struct result_digest run = {0};
    if (digest_of(candidate->result, &run))
        compare_run(check, &run, candidate);
    else
        spot_check_abandon(check, "its result here is damaged");
    result_digest_free(&run);
}
