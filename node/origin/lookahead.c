#include "node/origin/lookahead.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "node/io/send.h"
#include "node/origin/local_exec.h"
#include "node/origin/prediction.h"
#include "node/preload/environment.h"
#include "node/proto/control.h"
#include "toolchain/compiler/compiler.h"

/* One running, one held ahead, and one ready for the next steal. */
#define ACTIVE_PER_CORE 3
/* Hits in this PC's cache come back at once, and must not keep the loop from its peers. */
#define STARTS_PER_TURN 16
/* What a compile on a core of this PC must leave free for the build's own steps. */
#define KEPT_FREE_MB 512

struct lookahead {
    LIST_ENTRY(lookahead) link;
    struct channel *predictor;
    uint64_t id;
    char mark[LIMIT_PATH]; /* the build's report file, which its wrappers' variables name */
    struct speculation speculation;

    struct hashmap predictions;     /* by invocation id; those that are done stay */
    VEC(struct prediction *) order; /* by deadline */
    size_t next;                    /* none before it is pending */
    uint64_t reached_ms;            /* the `earlier_ms` of the last that the build asked for */
    char *last_source;
    bool has_mismatched; /* since a prediction was last used */

    /* Of the predictor's present run. */
    uint64_t predicted_ms;
    uint32_t accepted;
};

static uint32_t count_cores(const struct origin *origin)
{
    return dispatch_lent_cores(&origin->dispatch) + origin->own_conn->lender->slots;
}

static void offer_own_cores(struct origin *origin, uint32_t spare_mb)
{
    struct dispatch_lender *own = origin->own_conn->lender;
    uint32_t cores = origin->options.slots;
    if (spare_mb < KEPT_FREE_MB || !origin->options.can_sandbox(origin->options.context))
        cores = 0;
    own->slots =
        speculation_own_cores(cores, origin->local_count, dispatch_lent_cores(&origin->dispatch));
    own->spare_mb = spare_mb - MIN_OF(spare_mb, KEPT_FREE_MB);
}

static void free_prediction(void *value)
{
    prediction_give_up(value);
    free(value);
}

static void end(struct lookahead *lookahead)
{
    if (lookahead->predictor)
        channel_close(lookahead->predictor);
    LIST_REMOVE(lookahead, link);
    hashmap_free(&lookahead->predictions, free_prediction);
    build_context_free(&lookahead->speculation.context);
    free(lookahead->order.items);
    free(lookahead->last_source);
    free(lookahead);
}

/* A new one is done. NULL if there are too many. */
static struct prediction *find_or_add(struct lookahead *lookahead, const char *cwd,
                                      const struct strings *argv)
{
    struct hash id = invocation_id(cwd, argv);
    struct prediction *prediction = hashmap_get(&lookahead->predictions, span_of(&id, sizeof id));
    if (prediction || lookahead->predictions.count >= LIMIT_PREDICTIONS)
        return prediction;
    prediction = mem_new(sizeof *prediction);
    prediction->speculation = &lookahead->speculation;
    prediction->state = PREDICTION_DONE;
    hashmap_put(&lookahead->predictions, span_of(&id, sizeof id), prediction);
    return prediction;
}

/* A full plan would need files that may not exist yet. */
static uint32_t expect_ms(const struct origin *origin, const struct invocation *invocation)
{
    const char *source = command_source(invocation->argv.items);
    char *path = path_join(invocation->cwd, source ? source : ".");
    const struct language *language = language_of_file(path);
    struct plan guess = {.sources = {.items = &path, .count = 1},
                         .is_cxx = language->is_cxx,
                         .is_fortran = language_is_fortran(language)};
    uint32_t ms = estimates_guess(&origin->estimates, &guess).cpu_ms;
    free(path);
    return ms;
}

/* A dry run also lists compiles that the real build was at, or has got to meanwhile. */
static bool is_new(const struct prediction *prediction, uint64_t since_ms)
{
    if (prediction->state != PREDICTION_DONE)
        return false;
    return prediction->requested_at ? prediction->requested_at < since_ms
                                    : !prediction->is_in_order;
}

static void consider(struct lookahead *lookahead, struct invocation *invocation,
                     const struct control_predictions *batch)
{
    const struct origin *origin = lookahead->speculation.origin;
    if (lookahead->speculation.invocation_bytes >= LIMIT_PREDICTED_BYTES)
        return;
    struct prediction *prediction = find_or_add(lookahead, invocation->cwd, &invocation->argv);
    if (!prediction || !is_new(prediction, batch->since_ms))
        return;
    if (!lookahead->accepted++)
        lookahead->predicted_ms = lookahead->reached_ms;
    prediction->expected_ms = expect_ms(origin, invocation);
    prediction->earlier_ms = lookahead->predicted_ms;
    prediction->deadline =
        speculation_deadline(prediction->earlier_ms, prediction->expected_ms, count_cores(origin));
    prediction->requested_at = 0;
    prediction->is_urgent = batch->urgent;
    lookahead->predicted_ms += prediction->expected_ms;
    prediction_renew(prediction, invocation);
    if (!prediction->is_in_order)
        VEC_PUSH(lookahead->order, prediction);
    prediction->is_in_order = true;
}

static int compare_deadlines(const void *left, const void *right)
{
    const struct prediction *a = *(struct prediction *const *)left;
    const struct prediction *b = *(struct prediction *const *)right;
    return (a->deadline > b->deadline) - (a->deadline < b->deadline);
}

static void on_predictions(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct lookahead *lookahead = context;
    struct control_predictions batch = WIRE_READ(control_predictions, message);
    for (size_t i = 0; i < wire_count(batch.compiles); i++) {
        struct invocation invocation;
        if (invocation_read(&invocation, wire_at(batch.compiles, i)))
            consider(lookahead, &invocation, &batch);
        invocation_free(&invocation);
    }
    if (lookahead->order.count)
        qsort(lookahead->order.items, lookahead->order.count, sizeof(struct prediction *),
              compare_deadlines);
    lookahead->next = 0;
    if (batch.last) {
        log_debug("the predictor has predicted %u more compiles", lookahead->accepted);
        SEND(lookahead->predictor, control_accepted, .count = lookahead->accepted);
        lookahead->accepted = 0;
    }
    origin_advance(lookahead->speculation.origin);
}

static void on_predictor_gone(void *context, const char *why)
{
    (void)why;
    struct lookahead *lookahead = context;
    struct origin *origin = lookahead->speculation.origin;
    lookahead->predictor = NULL;
    end(lookahead);
    origin_advance(origin);
}

void lookahead_open(struct origin *origin, struct channel *predictor, const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.received = on_predictions,
                                                       .closed = on_predictor_gone};
    struct lookahead *lookahead = mem_new(sizeof *lookahead);
    lookahead->predictor = predictor;
    lookahead->id = ++origin->lookahead_ids;
    lookahead->speculation.origin = origin;
    span_to_text(WIRE_READ(control_look_ahead, message).mark, lookahead->mark,
                 sizeof lookahead->mark);
    LIST_INSERT_HEAD(&origin->lookaheads, lookahead, link);
    channel_listen(predictor, &callbacks, lookahead);
    offer_own_cores(origin, local_exec_spare_mb(origin));
}

void lookahead_close_all(struct origin *origin)
{
    for (struct lookahead *lookahead = LIST_FIRST(&origin->lookaheads), *next; lookahead;
         lookahead = next) {
        next = LIST_NEXT(lookahead, link);
        end(lookahead);
    }
}

static struct lookahead *find_by_mark(const struct origin *origin, const char *mark)
{
    struct lookahead *lookahead;
    LIST_FOREACH(lookahead, &origin->lookaheads, link)
    if (mark && !strcmp(lookahead->mark, mark))
        return lookahead;
    return NULL;
}

/* A predictor that is stopped, as under Ctrl-Z, is told nothing more. */
static void tell(const struct lookahead *lookahead, const struct request *real,
                 const struct invocation *predicted, enum control_message type)
{
    struct buf message = {0};
    if (channel_backlog(lookahead->predictor) > MIB)
        return;
    struct wire_out out = wire_begin_message(&message, type);
    invocation_write(&(struct invocation){real->task.cwd, real->task.program, real->task.argv,
                                          predicted->assignments, predicted->is_silenced},
                     &out);
    WIRE_PUT(&out, control_compile, .pid = (uint32_t)real->pid, .cores = count_cores(real->origin));
    send_and_free(lookahead->predictor, &message);
}

/* One odd recipe does not outweigh a context that has served. */
static void note_mismatch(struct lookahead *lookahead, const struct request *real,
                          const struct strings *env)
{
    if (lookahead->has_mismatched || !lookahead->speculation.budget.used_ms) {
        build_context_learn(&lookahead->speculation.context, real, env);
        /* Variables and terminals differ from one makefile to the next, and seldom within one. */
        for (size_t i = 0; i < lookahead->order.count; i++) {
            struct prediction *prediction = lookahead->order.items[i];
            if (prediction->request && !strcmp(prediction->invocation.cwd, real->task.cwd))
                prediction_review_context(prediction);
        }
    }
    lookahead->has_mismatched = true;
}

void lookahead_match(struct request *real, const struct strings *env)
{
    struct lookahead *lookahead = find_by_mark(real->origin, strings_value(env, ENV_BUILD_REPORT));
    bool is_parallel_anyway = real->plan.product == PRODUCT_PARTITION ||
                              (real->plan.family == COMPILER_RUSTC && strings_value(env, "CARGO"));
    if (!lookahead || real->task.is_generic || !real->plan.sources.count || is_parallel_anyway ||
        !real->origin->may_borrow)
        return;
    struct speculation *speculation = &lookahead->speculation;
    struct prediction *prediction = find_or_add(lookahead, real->task.cwd, &real->task.argv);
    if (!prediction)
        return;
    bool is_predicted = prediction->is_in_order && !prediction->requested_at;
    /* libtool compiles a source twice, the second time with its output thrown away. */
    const char *source = real->plan.sources.items[0];
    bool is_repeat = lookahead->last_source && !strcmp(lookahead->last_source, source);
    free(lookahead->last_source);
    lookahead->last_source = mem_copy_text(source);
    prediction->requested_at = clock_boot_ms();
    speculation->budget.demanded_ms +=
        estimates_guess(&real->origin->estimates, &real->plan).cpu_ms;
    if (is_predicted)
        lookahead->reached_ms = prediction->earlier_ms;
    else if (!is_repeat)
        real->unpredicted_in = lookahead->id;
    tell(lookahead, real, &prediction->invocation, CONTROL_COMPILING);

    bool is_typical = !is_repeat && !prediction->invocation.is_silenced;
    bool has_own_variables = prediction->invocation.assignments.count;
    enum prediction_use use = prediction_match(prediction, real);
    if (use == PREDICTION_USED)
        lookahead->has_mismatched = false;
    else if (use == PREDICTION_MISMATCHED && is_typical)
        note_mismatch(lookahead, real, env);
    else if (is_typical && !has_own_variables)
        build_context_learn(&speculation->context, real, env);
}

void lookahead_note_miss(const struct request *real)
{
    const struct lookahead *lookahead;
    LIST_FOREACH(lookahead, &real->origin->lookaheads, link)
    if (lookahead->id == real->unpredicted_in) {
        log_debug("%s was not predicted", path_name(plan_name(&real->plan)));
        tell(lookahead, real, &(struct invocation){0}, CONTROL_UNPREDICTED);
    }
}

/* The build has gone past these without asking for them. */
static void drop_skipped(struct lookahead *lookahead)
{
    for (struct prediction *prediction = LIST_FIRST(&lookahead->speculation.waiting), *next;
         prediction; prediction = next) {
        next = LIST_NEXT(prediction, in_waiting);
        if (prediction->held && prediction->earlier_ms < lookahead->reached_ms)
            prediction_give_up(prediction);
    }
}

static void advance(struct lookahead *lookahead, uint32_t cores, uint32_t spare_mb)
{
    struct speculation *speculation = &lookahead->speculation;
    speculation->most_bytes =
        speculation_most_bytes(spare_mb + (uint32_t)(speculation->budget.held_bytes / MIB));
    speculation_review(speculation);
    if (speculation->has_restarts)
        lookahead->next = 0;
    speculation->has_restarts = false;
    if (!speculation->active &&
        speculation_is_far_ahead(&speculation->budget, cores, speculation->most_bytes))
        drop_skipped(lookahead);
    for (unsigned starts = 0;
         starts < STARTS_PER_TURN && lookahead->next < lookahead->order.count &&
         speculation->active < ACTIVE_PER_CORE * cores &&
         speculation_may_start(&speculation->budget, cores, speculation->most_bytes);) {
        struct prediction *prediction = lookahead->order.items[lookahead->next++];
        if (prediction->state != PREDICTION_PENDING)
            continue;
        prediction_start(prediction);
        starts += prediction->state != PREDICTION_BLOCKED;
    }
}

void lookahead_advance(struct origin *origin)
{
    struct lookahead *lookahead;
    if (LIST_EMPTY(&origin->lookaheads))
        return;
    uint32_t spare_mb = local_exec_spare_mb(origin);
    offer_own_cores(origin, spare_mb);
    uint32_t cores = origin->may_borrow ? count_cores(origin) : 0;
    LIST_FOREACH(lookahead, &origin->lookaheads, link)
    if (lookahead->order.count && lookahead->speculation.context.is_known)
        advance(lookahead, cores, spare_mb);
}

void lookahead_tick(struct origin *origin)
{
    if (!LIST_EMPTY(&origin->lookaheads) && origin->file_cache)
        file_cache_catch_up(origin->file_cache);
}
