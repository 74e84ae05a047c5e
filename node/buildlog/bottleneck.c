#include "node/buildlog/bottleneck.h"

#include <string.h>

#include "base/str.h"

/* The share of a resource from which it counts as used up. */
#define FULL 0.85

const char *const limiter_names[LIMITER_COUNT] = {"network", "origin", "peers", "jobs", "longest"};
const char *const limiter_phrases[LIMITER_COUNT] = {"the network", "the origin", "the peers",
                                                    "too low a -j", "its longest task"};

/* What is known of the build as a whole. */
struct bottleneck_context {
    const struct logged_build *build;
    double width; /* of a slice */
    double most_in_flight;
    uint64_t last_start;
    const struct logged_task *longest;
};

static double seconds_of(const struct logged_task *task)
{
    return (double)(task->end - task->start) / 1e6;
}

static double on_cores(const struct time_slice *slice)
{
    return slice->tasks[PHASE_FETCHING] + slice->tasks[PHASE_RUNNING] +
           slice->tasks[PHASE_RETURNING] + slice->tasks[PHASE_WASTED];
}

static double in_flight(const struct time_slice *slice)
{
    return on_cores(slice) - slice->tasks[PHASE_WASTED] + slice->tasks[PHASE_WAITING] +
           slice->tasks[PHASE_CACHED];
}

static void spread(const struct bottleneck_context *context, const struct task_span *span,
                   struct time_slice *slices)
{
    const struct logged_build *build = context->build;
    const struct logged_task *task = &build->tasks.items[span->task];
    double start = (double)span->start / context->width;
    double end = (double)span->end / context->width;
    bool is_own_hit =
        span->phase == PHASE_CACHED && !strcmp(task->node, build->groups.items[GROUP_ORIGIN].name);
    for (size_t i = (size_t)start; i < BOTTLENECK_SLICES && (double)i < end; i++) {
        double part = MIN_OF(end, (double)i + 1) - MAX_OF(start, (double)i);
        slices[i].tasks[span->phase] += part;
        slices[i].local_count += span->group == GROUP_ORIGIN ? part : 0;
        slices[i].cached_here += is_own_hit ? part : 0;
        if (span->phase == PHASE_WAITING && !task->could_run_remotely)
            slices[i].waiting_for_local += part;
    }
}

static double growth(uint64_t from, uint64_t to, uint64_t whole_from, uint64_t whole_to)
{
    if (to < from || whole_to <= whole_from)
        return 0;
    return MIN_OF(1.0, (double)(to - from) / (double)(whole_to - whole_from));
}

static void apply_samples(const struct bottleneck_context *context, struct time_slice *slices)
{
    const struct buildlog_sample *samples = context->build->samples.items;
    size_t count = context->build->samples.count;
    for (size_t i = 0, next = count > 1; count && i < BOTTLENECK_SLICES; i++) {
        while (next + 1 < count && (double)samples[next].at < ((double)i + 0.5) * context->width)
            next++;
        const struct buildlog_sample *to = &samples[next], *from = next ? to - 1 : to;
        slices[i].cores = (double)MAX_OF(from->cores, 1);
        slices[i].node_load = growth(from->node_us, to->node_us, from->at, to->at);
        slices[i].pc_load = growth(from->pc_busy, to->pc_busy, from->pc_total, to->pc_total);
    }
}

/* Cores were idle, and no task waited for one. */
static enum limiter judge_idle(const struct bottleneck_context *context,
                               const struct time_slice *slice, double at)
{
    const struct logged_build *build = context->build;
    const struct logged_task *longest = context->longest;
    bool is_under_longest = at >= (double)longest->start && at <= (double)longest->end;
    if (is_under_longest && 2 * (longest->end - longest->start) > build->length)
        return LIMITER_LONGEST;
    if (in_flight(slice) < 0.5)
        return LIMITER_ORIGIN;
    /* A build tool that is held back by -j keeps that many tasks in flight. */
    bool is_held_back = in_flight(slice) > 0.6 * context->most_in_flight &&
                        (double)build->tasks.count > 2 * context->most_in_flight;
    if (at < (double)context->last_start && is_held_back)
        return LIMITER_JOBS;
    bool is_pc_full = slice->pc_load > FULL && slice->local_count < build->cpus / 2.0;
    return at < (double)context->last_start && is_pc_full ? LIMITER_ORIGIN : LIMITER_LONGEST;
}

static enum limiter judge(const struct bottleneck_context *context, const struct time_slice *slice,
                          double at)
{
    const double *tasks = slice->tasks;
    double moving =
        tasks[PHASE_FETCHING] + tasks[PHASE_RETURNING] + tasks[PHASE_CACHED] - slice->cached_here;
    double waiting_for_peer = tasks[PHASE_WAITING] - slice->waiting_for_local;
    if (slice->node_load > FULL || slice->cached_here > in_flight(slice) / 2)
        return LIMITER_ORIGIN;
    if (moving > tasks[PHASE_RUNNING])
        return LIMITER_NETWORK;
    if (slice->waiting_for_local > MAX_OF(waiting_for_peer, 0.5))
        return LIMITER_ORIGIN;
    if (waiting_for_peer > 0.5 || on_cores(slice) > MAX_OF(FULL * slice->cores, 1.01))
        return LIMITER_PEERS;
    return judge_idle(context, slice, at);
}

/* Over the slices that were put down to the winner. */
static struct time_slice average(const struct bottleneck *bottleneck)
{
    struct time_slice mean = {0};
    double weight = 1 / (bottleneck->shares[bottleneck->limiter] * BOTTLENECK_SLICES);
    for (size_t i = 0; i < BOTTLENECK_SLICES; i++) {
        const struct time_slice *slice = &bottleneck->slices[i];
        if (slice->limiter != bottleneck->limiter)
            continue;
        for (size_t phase = 0; phase < PHASE_COUNT; phase++)
            mean.tasks[phase] += weight * slice->tasks[phase];
        mean.waiting_for_local += weight * slice->waiting_for_local;
        mean.cached_here += weight * slice->cached_here;
        mean.cores += weight * slice->cores;
        mean.node_load += weight * slice->node_load;
        mean.pc_load += weight * slice->pc_load;
    }
    return mean;
}

static const char *explain_origin(const struct time_slice *mean, struct buf *text)
{
    if (mean->node_load > FULL || mean->cached_here > in_flight(mean) / 2) {
        buf_printf(text,
                   "the node here was handing out tasks or cached results, on %.0f%% of a core",
                   100 * mean->node_load);
        return "More peers will not help. Fewer, larger tasks or a faster PC here would.";
    }
    if (mean->waiting_for_local > 0.5) {
        buf_printf(text, "%.1f tasks that cannot run remotely were waiting for a core here",
                   mean->waiting_for_local);
        return "`mesh why` says why they run locally.";
    }
    buf_printf(text, "only %.1f tasks were under way, with this PC's processors %.0f%% busy",
               in_flight(mean), 100 * mean->pc_load);
    return "The time went on the build tool and on steps outside the mesh. Try -j if the build is "
           "safe for that, ninja, or "
           "`mesh build --all-recipes make`.";
}

/* Appends the evidence, and returns the remedy. */
static const char *explain(const struct bottleneck_context *context, enum limiter limiter,
                           const struct time_slice *mean, struct buf *text)
{
    const double *tasks = mean->tasks;
    switch (limiter) {
    case LIMITER_NETWORK:
        buf_printf(text,
                   "%.1f tasks were waiting for files, results or another PC's cache, and only "
                   "%.1f were running",
                   tasks[PHASE_FETCHING] + tasks[PHASE_RETURNING] + tasks[PHASE_CACHED],
                   tasks[PHASE_RUNNING]);
        return "Peers fetch a compiler and its headers only once, so build again. If it stays so, "
               "use a cable, or make the objects smaller with less debug information.";
    case LIMITER_PEERS:
        buf_printf(text, "%.1f of %.0f cores were working on it, and %.1f tasks were waiting",
                   on_cores(mean), mean->cores, tasks[PHASE_WAITING]);
        return "More cores would help: run `mesh up` on more PCs. `mesh status` shows which are "
               "busy or not lending.";
    case LIMITER_JOBS:
        buf_printf(text, "the build tool kept %.1f tasks under way, and the mesh had %.0f cores",
                   in_flight(mean), mean->cores);
        return "Pass -j\"$(mesh jobs)\" if the build is safe for that. If -j is high already, the "
               "build's dependencies allow no more at once.";
    case LIMITER_LONGEST:
        buf_printf(text,
                   "the build was waiting for %.1f tasks with %.0f cores to hand. The longest, "
                   "%.300s, took %.2f s",
                   in_flight(mean), mean->cores, context->longest->name,
                   seconds_of(context->longest));
        return "More cores will not help. Split the longest tasks, or have them start first.";
    default:
        return explain_origin(mean, text);
    }
}

/* Time in the queue does not make a task long. */
static const struct logged_task *find_longest(const struct logged_build *build)
{
    size_t task = 0;
    uint64_t most = 0;
    for (size_t i = 0; i < build->spans.count; i++) {
        const struct task_span *span = &build->spans.items[i];
        if (span->phase == PHASE_RUNNING && span->end - span->start > most) {
            most = span->end - span->start;
            task = span->task;
        }
    }
    return &build->tasks.items[task];
}

void bottleneck_find(const struct logged_build *build, struct bottleneck *out)
{
    struct bottleneck_context context = {.build = build,
                                         .width = (double)build->length / BOTTLENECK_SLICES,
                                         .longest = find_longest(build)};
    memset(out, 0, sizeof *out);
    for (size_t i = 0; i < build->tasks.count; i++)
        context.last_start = MAX_OF(context.last_start, build->tasks.items[i].start);
    for (size_t i = 0; i < build->spans.count; i++)
        spread(&context, &build->spans.items[i], out->slices);
    apply_samples(&context, out->slices);
    for (size_t i = 0; i < BOTTLENECK_SLICES; i++)
        context.most_in_flight = MAX_OF(context.most_in_flight, in_flight(&out->slices[i]));
    for (size_t i = 0; i < BOTTLENECK_SLICES; i++) {
        struct time_slice *slice = &out->slices[i];
        slice->limiter = judge(&context, slice, ((double)i + 0.5) * context.width);
        out->shares[slice->limiter] += 1.0 / BOTTLENECK_SLICES;
        if (out->shares[slice->limiter] > out->shares[out->limiter])
            out->limiter = slice->limiter;
    }
    struct time_slice mean = average(out);
    struct buf text = {0};
    buf_printf(&text, "For %.0f%% of the time, ", 100 * out->shares[out->limiter]);
    text_copy(out->remedy, sizeof out->remedy, explain(&context, out->limiter, &mean, &text));
    text_format(out->evidence, sizeof out->evidence, "%s.", buf_text(&text));
    text_make_printable(out->evidence);
    buf_free(&text);
}

json_t *bottleneck_json(const struct bottleneck *bottleneck)
{
    json_t *json = json_object();
    json_put_text(json, "by", limiter_names[bottleneck->limiter]);
    json_put_text(json, "phrase", limiter_phrases[bottleneck->limiter]);
    json_put_text(json, "evidence", bottleneck->evidence);
    json_put_text(json, "remedy", bottleneck->remedy);
    json_t *shares = json_put(json, "shares", json_object());
    for (size_t i = 0; i < LIMITER_COUNT; i++)
        json_put_real(shares, limiter_names[i], bottleneck->shares[i]);
    return json;
}
