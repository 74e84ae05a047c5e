#include "node/origin/origin_stats.h"

#include "base/path.h"

static const char *label_of(const struct request *request)
{
    const char *name = request->task.is_generic ? NULL : plan_name(&request->plan);
    if (!name || !name[0])
        name = request->task.program;
    return name ? path_name(name) : "";
}

void account_answer(struct request *request, enum history_kind kind)
{
    /* `mesh each` writes no line of MESH_LOG. */
    if (request->generic.is_pinned)
        return;
    if (kind == HISTORY_CACHE)
        task_timer_credit(request->task_timer,
                          estimates_guess(&request->origin->estimates, &request->plan).cpu_ms);
    task_timer_answer(request->task_timer, kind, request->cache.params.mode != CACHE_OFF,
                      kind == HISTORY_LOCAL ? label_of(request) : "");
}

void origin_write_lanes(const struct origin *origin, bool with_files, struct wire_out *lanes)
{
    task_timers_write_lanes(&origin->timers, with_files, lanes);
}

void origin_write_leases(const struct origin *origin, struct wire_out leases)
{
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct dispatch_lender *lender = origin->dispatch.lenders.items[i];
        for (size_t j = 0; j < lender->leases.count; j++) {
            const struct dispatch_lease *lease = lender->leases.items[j];
            struct wire_out out = wire_put_map(&leases, NULL);
            wire_put_uint(&out, "lease", lease->id);
            wire_put_text(&out, "file", label_of(lease->job->owner));
        }
    }
}
