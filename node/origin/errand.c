#include "node/origin/errand.h"

#include <stdlib.h>
#include <string.h>

#include "node/origin/request.h"
#include "sched/choice.h"

void errand_open(struct request *request, const wire_value *message)
{
    struct errand *errand = &request->errand;
    if (!request->task.is_general)
        return;
    errand->is_recipe = wire_bool(message, "recipe");
    errand->is_pinned = wire_exact(message, "peer", &errand->peer, sizeof errand->peer);
    request->plan.accepts_failure = !errand->is_recipe;
    request->origin->pinned += errand->is_pinned;
}

static const struct loan *pinned_loan(const struct request *request)
{
    const struct node_id *id = &request->errand.peer;
    return table_get(&request->origin->loans, span_of(id, sizeof *id));
}

void errand_steer(struct request *request)
{
    const struct loan *loan = request->errand.is_pinned ? pinned_loan(request) : NULL;
    request->job->is_open_ended = request->task.is_general;
    request->job->prefers_peer =
        request->plan.link.is_forced || (request->task.is_general && !request->errand.is_recipe);
    request->job->only_lender = loan ? loan->lender : NULL;
}

/* Python does without its bytecode wherever it cannot write. */
static bool is_stray_bytecode(const struct plan *plan, const char *path)
{
    return (text_ends_with(path, "/__pycache__") ||
            (strstr(path, "/__pycache__/") && text_ends_with(path, ".pyc"))) &&
           !scope_may_change(plan->scope, path);
}

bool errand_trim(const struct request *request, struct outcome *outcome)
{
    size_t count = outcome->changes.count, kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct change *change = &outcome->changes.items[i];
        if (request->errand.is_pinned ||
            (request->task.is_general && is_stray_bytecode(&request->plan, change->path)))
            free(change->path);
        else
            outcome->changes.items[kept++] = *change;
    }
    outcome->changes.count = kept;
    return kept != count;
}

static const char *obstacle_for(const struct request *request)
{
    const struct loan *loan = pinned_loan(request);
    if (request->state == REQUEST_REFUSED)
        return request->reason.text;
    if (request->state != REQUEST_DISPATCHED)
        return NULL;
    if (!loan)
        return "it was lost";
    if (loan->lender->barred_kinds >> request->job->kind & 1)
        return "it has another architecture";
    if (request->job->leases[0] || choice_is_usable(loan->lender, uv_now(request->origin->loop)))
        return NULL;
    if (!loan->member.vitals.slots)
        return "it has stopped lending";
    return request->reason.code ? request->reason.text : "it was lost, or does not answer";
}

void errand_review(struct origin *origin)
{
    for (struct request *request = TAILQ_FIRST(&origin->requests), *next; origin->pinned && request;
         request = next) {
        next = TAILQ_NEXT(request, in_origin);
        const char *obstacle = request->errand.is_pinned ? obstacle_for(request) : NULL;
        if (obstacle)
            request_dismiss(request, reason_format(REASON_PEERS_UNUSABLE, "%s", obstacle));
    }
}

void errand_end(struct request *request)
{
    request->origin->pinned -= request->errand.is_pinned;
}
