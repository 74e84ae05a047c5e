#include "node/origin/generic_task.h"

#include <stdlib.h>
#include <string.h>

#include "node/proto/control.h"
#include "node/origin/request.h"
#include "node/proto/peer.h"
#include "node/io/send.h"
#include "sched/placement.h"

void errand_open(struct request *request, const wire_value *message)
{
    struct errand *errand = &request->errand;
    if (!request->task.is_general)
        return;
    errand->is_recipe = wire_bool(message, "recipe");
    errand->is_pinned = wire_exact(message, "peer", &errand->peer, sizeof errand->peer);
    request->plan.accepts_failure = !errand->is_recipe;
    request->origin->errands_to_review += errand->is_pinned;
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

bool errand_trim(const struct request *request, struct outcome *outcome)
{
    size_t count = outcome->changes.count, kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct change *change = &outcome->changes.items[i];
        if (request->errand.is_pinned ||
            (change->is_optional && !scope_may_change(request->plan.scope, change->path)))
            change_free(change);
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

void errand_hear(struct request *request, const wire_value *message)
{
    struct errand *errand = &request->errand;
    const struct lease *lease = request->job ? request->job->leases[0] : NULL;
    uint64_t run = wire_uint(message, "run");
    struct buf passed = {0};
    if (wire_bool(message, "stops") && !errand->is_stopping) {
        request->origin->errands_to_review += !errand->is_pinned;
        errand->is_stopping = true;
    }
    if (!lease || !lease->is_started || (run && run != lease->id))
        return;
    const struct loan *loan = lease->lender->owner;
    struct wire_out out = wire_begin_message(&passed, PEER_STREAM);
    wire_put_uint(&out, "lease", lease->id);
    wire_put_bytes(&out, "stream", wire_bytes(message, "stream"));
    send_and_free(loan->channel, &passed);
}

void errand_pass_stream(const struct lease *lease, struct span stream)
{
    const struct request *request = lease->job->owner;
    struct buf message = {0};
    if (!stream.size || request->errand.is_pinned)
        return;
    struct wire_out out = wire_begin_message(&message, CONTROL_STREAM);
    wire_put_uint(&out, "run", lease->id);
    wire_put_bytes(&out, "stream", stream);
    send_and_free(request->wrapper, &message);
}

/* The check through a container's root is made only for what is checked at the end. */
bool errand_must_hold_throughout(const struct request *request)
{
    return !request->task.is_general || request->recall.terms.mode != CACHE_OFF ||
           request->has_own_mounts;
}

void errand_review(struct origin *origin)
{
    for (struct request *request = TAILQ_FIRST(&origin->requests), *next;
         origin->errands_to_review && request; request = next) {
        next = TAILQ_NEXT(request, in_origin);
        const char *obstacle = request->errand.is_pinned ? obstacle_for(request) : NULL;
        bool is_running = request->state == REQUEST_DISPATCHED && request->job->leases[0] &&
                          request->job->leases[0]->is_started;
        if (request->errand.is_stopping && !is_running)
            request_dismiss(request, request->reason);
        else if (obstacle)
            request_dismiss(request, reason_format(REASON_PEERS_UNUSABLE, "%s", obstacle));
    }
}

void errand_end(struct request *request)
{
    request->origin->errands_to_review -= request->errand.is_pinned || request->errand.is_stopping;
}
