#include "node/origin/stall.h"

#include "node/host/usage.h"
#include "node/origin/cache_lookup.h"

/* A claim is inherited once, so twice this is the longest wait for compiles that stand still. */
#define CLAIM_PATIENCE_MS 5000

static uint64_t lent_cpu_ms(const struct job *job)
{
    uint64_t cpu_ms = 0;
    for (size_t i = 0; job && i < COUNT_OF(job->leases); i++)
        cpu_ms += job->leases[i] ? job->leases[i]->cpu_ms : 0;
    return cpu_ms;
}

/* The cause does not matter: a full pipe, a signal, a queue, a lender or a network directory. */
static bool has_stalled(struct request *request, uint64_t now)
{
    struct cpu_progress *progress = &request->cache.progress;
    struct usage usage = {.cpu_ms = lent_cpu_ms(request->job)};
    if (request_is_local(request))
        usage = usage_of_tree(request->pid);
    if (!progress->at)
        progress->at = now;
    progress_note(progress, now, usage.cpu_ms);
    return usage.is_suspended || now - progress->at >= CLAIM_PATIENCE_MS;
}

void stall_review(struct origin *origin)
{
    struct request *request;
    TAILQ_FOREACH (request, &origin->requests, in_origin)
        if (request->cache.search && request->state != REQUEST_LOOKING_UP &&
            has_stalled(request, uv_now(origin->loop)))
            cache_lookup_release_lock(request);
}
