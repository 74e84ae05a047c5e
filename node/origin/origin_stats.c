#include "node/origin/origin_stats.h"

#include "base/path.h"

static const char *label_of(const struct request *request)
{
    const char *name = request->task.is_general ? NULL : plan_name(&request->plan);
    if (!name || !name[0])
        name = request->task.program;
    return name ? path_name(name) : "";
}

void account_answer(struct request *request, enum entry_kind kind)
{
    /* `mesh each` writes no line of MESH_LOG. */
    if (request->errand.is_pinned)
        return;
    if (kind == ENTRY_CACHE)
        stint_credit(request->stint,
                     estimates_guess(&request->origin->estimates, &request->plan).cpu_ms);
    stint_answer(request->stint, kind, request->recall.terms.mode != CACHE_OFF,
                 kind == ENTRY_LOCAL ? label_of(request) : "");
}

void origin_write_lanes(const struct origin *origin, bool with_files, struct wire_out *lanes)
{
    stints_write_lanes(&origin->stints, with_files, lanes);
}

void origin_write_leases(const struct origin *origin, struct wire_out leases)
{
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct lender *lender = origin->dispatch.lenders.items[i];
        for (size_t j = 0; j < lender->leases.count; j++) {
            const struct lease *lease = lender->leases.items[j];
            struct wire_out out = wire_put_map(&leases, NULL);
            wire_put_uint(&out, "lease", lease->id);
            wire_put_text(&out, "file", label_of(lease->job->owner));
        }
    }
}
