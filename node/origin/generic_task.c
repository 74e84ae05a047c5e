#include "node/origin/generic_task.h"

#include <stdlib.h>
#include <string.h>

#include "node/io/send.h"
#include "node/origin/request.h"
#include "node/proto/control.h"
#include "node/proto/peer.h"
#include "sched/placement.h"

/* A test waits for a core, here or on a peer, for at most this part of its time-out. */
#define TIMEOUT_PER_WAIT 10

static void keep_under_review(struct request *request)
{
    request->origin->generics_to_review += !request->generic.is_reviewed;
    request->generic.is_reviewed = true;
}

void generic_task_open(struct request *request, const struct control_run *run)
{
    struct generic_request *generic = &request->generic;
    if (!request->task.is_generic)
        return;
    generic->is_recipe = run->recipe;
    generic->is_pinned = span_to_bytes(run->peer, &generic->peer, sizeof generic->peer);
    request->plan.accepts_failure = !generic->is_recipe;
    generic->opened_at = uv_now(request->origin->loop);
    if (generic->is_pinned || request->task.timeout_ms)
        keep_under_review(request);
}

static const struct lender_conn *pinned_conn(const struct request *request)
{
    const struct node_id *id = &request->generic.peer;
    return hashmap_get(&request->origin->conns, span_of(id, sizeof *id));
}

void generic_task_constrain_job(struct request *request)
{
    const struct lender_conn *conn = request->generic.is_pinned ? pinned_conn(request) : NULL;
    request->job->is_open_ended = request->task.is_generic;
    request->job->prefers_peer =
        request->plan.link.is_forced || (request->task.is_generic && !request->generic.is_recipe);
    request->job->only_lender = conn ? conn->lender : NULL;
}

bool generic_task_trim(const struct request *request, struct result *result)
{
    size_t count = result->changes.count, kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct change *change = &result->changes.items[i];
        if (request->generic.is_pinned ||
            (change->is_optional && !access_may_change(request->plan.policy, change->path)))
            change_free(change);
        else
            result->changes.items[kept++] = *change;
    }
    result->changes.count = kept;
    return kept != count;
}

static const char *obstacle_for(const struct request *request)
{
    const struct lender_conn *conn = pinned_conn(request);
    if (request->state == REQUEST_REFUSED)
        return request->reason.text;
    if (request->state != REQUEST_DISPATCHED)
        return NULL;
    if (!conn)
        return "it was lost";
    if (conn->lender->barred_kinds >> request->job->kind & 1)
        return "it has another architecture";
    if (request->job->leases[0] || placement_is_usable(conn->lender, uv_now(request->origin->loop)))
        return NULL;
    if (!conn->member.status.slots)
        return "it has stopped lending";
    return request->reason.code ? request->reason.text : "it was lost, or does not answer";
}

void generic_task_on_stream(struct request *request, const wire_value *message)
{
    struct generic_request *generic = &request->generic;
    const struct dispatch_lease *lease = request->job ? request->job->leases[0] : NULL;
    struct control_stream stream = WIRE_READ(control_stream, message);
    if (stream.stops) {
        keep_under_review(request);
        generic->is_stopping = request->plan.accepts_failure = true;
    }
    if (!lease || !lease->is_started || (stream.run && stream.run != lease->id))
        return;
    const struct lender_conn *conn = lease->lender->owner;
    SEND(conn->channel, peer_stream, .lease = lease->id, .stream = stream.stream);
}

/* The check through a container's root is made only for what is checked at the end. */
bool generic_task_must_hold_throughout(const struct request *request)
{
    return !request->task.is_generic || request->cache.params.mode != CACHE_OFF ||
           request->has_own_mounts;
}

/* Its runner counts all the time since it started the wrapper. */
static void review_test(struct request *request, bool is_running)
{
    uint64_t elapsed_ms = uv_now(request->origin->loop) - request->generic.opened_at;
    bool waits = request->state == REQUEST_DISPATCHED || request->state == REQUEST_AWAITING_CORE;
    request->plan.accepts_failure |= elapsed_ms >= task_rerun_window_ms(&request->task);
    if (waits && !is_running && elapsed_ms >= request->task.timeout_ms / TIMEOUT_PER_WAIT)
        request_dismiss(request, request->reason.code
                                     ? request->reason
                                     : reason_format(REASON_PEERS_BUSY,
                                                     "its time-out ran while all cores were busy"));
}

void generic_task_review(struct origin *origin)
{
    for (struct request *request = TAILQ_FIRST(&origin->requests), *next;
         origin->generics_to_review && request; request = next) {
        next = TAILQ_NEXT(request, in_origin);
        const char *obstacle = request->generic.is_pinned ? obstacle_for(request) : NULL;
        bool is_running = request->state == REQUEST_DISPATCHED && request->job->leases[0] &&
                          request->job->leases[0]->is_started;
        if (request->generic.is_stopping && !is_running)
            request_dismiss(request, request->reason);
        else if (obstacle)
            request_dismiss(request, reason_format(REASON_PEERS_UNUSABLE, "%s", obstacle));
        else if (request->task.timeout_ms)
            review_test(request, is_running);
    }
}
