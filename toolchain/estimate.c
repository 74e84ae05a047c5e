#include "toolchain/estimate.h"

#include <stdlib.h>

#define MOST_REMEMBERED 20000
#define LONGEST_MS 3600000

struct estimate estimates_guess(const struct estimates *estimates, const struct plan *plan)
{
    const struct estimate *known =
        table_get(&estimates->by_source, span_of_text(plan->sources.items[0]));
    if (known)
        return *known;
    uint64_t total_ms = 0;
    for (size_t i = 0; i < plan->sources.count; i++) {
        struct stat status;
        uint64_t size = stat(plan->sources.items[i], &status) ? 0 : (uint64_t)status.st_size;
        total_ms += plan->is_cxx ? 600 + size / 15 : 50 + size / 70;
    }
    total_ms = MIN_OF(total_ms, LONGEST_MS);
    return (struct estimate){(uint32_t)total_ms,
                             (plan->is_cxx ? 250 : 64) + (uint32_t)MIN_OF(total_ms / 40, 1000)};
}

void estimates_learn(struct estimates *estimates, const struct plan *plan, struct estimate took)
{
    if (estimates->by_source.count >= MOST_REMEMBERED)
        estimates_free(estimates);
    struct estimate *known = mem_new(sizeof *known);
    *known = (struct estimate){MIN_OF(took.cpu_ms, LONGEST_MS), took.memory_mb};
    free(table_put(&estimates->by_source, span_of_text(plan->sources.items[0]), known));
}

void estimates_free(struct estimates *estimates)
{
    table_free(&estimates->by_source, free);
}
