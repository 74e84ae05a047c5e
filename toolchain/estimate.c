#include "toolchain/estimate.h"

#include <stdlib.h>

#define MOST_REMEMBERED 20000
#define UNKNOWN_COMMAND_MS 1000
#define UNKNOWN_COMMAND_MB 64
#define LONGEST_MS 3600000
#define MOST_LINK_MB 4000

/* Bytes of input per millisecond. */
#define PLAIN_LINK_RATE 50000
#define LTO_RATE 300
#define TRAVEL_RATE 30000 /* a wired LAN, counting the output's way back */

#define SHORTEST_TRAVELLING_LINK_MS 1000

static struct estimate guess_afresh(const struct plan *plan)
{
    if (plan->is_general)
        return (struct estimate){UNKNOWN_COMMAND_MS, UNKNOWN_COMMAND_MB};
    uint64_t total_ms = 0;
    for (size_t i = 0; i < plan->sources.count; i++) {
        struct stat status;
        uint64_t size = stat(plan->sources.items[i], &status) ? 0 : (uint64_t)status.st_size;
        total_ms += plan->is_cxx ? 600 + size / 15 : 50 + size / 70;
    }
    if (plan->product == PRODUCT_LINK)
        total_ms += 30 + plan->link.bytes / (plan->link.uses_lto ? LTO_RATE : PLAIN_LINK_RATE);
    total_ms = MIN_OF(total_ms, LONGEST_MS);
    /* A link's inputs are held twice on a lender: as files, and by the linker. */
    uint64_t memory_mb = (plan->is_cxx ? 250 : 64) + MIN_OF(total_ms / 40, 1000) +
                         MIN_OF(2 * plan->link.bytes / MIB, MOST_LINK_MB);
    return (struct estimate){(uint32_t)total_ms, (uint32_t)memory_mb};
}

struct estimate estimates_guess(const struct estimates *estimates, const struct plan *plan)
{
    const struct estimate *known = table_get(&estimates->by_source, span_of_text(plan_name(plan)));
    if (!known)
        return guess_afresh(plan);
    return (struct estimate){known->cpu_ms,
                             known->memory_mb ? known->memory_mb : guess_afresh(plan).memory_mb};
}

static void remember(struct estimates *estimates, const char *name, uint64_t ms, uint32_t memory_mb)
{
    if (estimates->by_source.count >= MOST_REMEMBERED)
        estimates_free(estimates);
    struct estimate *known = mem_new(sizeof *known);
    *known = (struct estimate){(uint32_t)MIN_OF(ms, LONGEST_MS), memory_mb};
    free(table_put(&estimates->by_source, span_of_text(name), known));
}

void estimates_learn(struct estimates *estimates, const struct plan *plan, struct estimate took)
{
    remember(estimates, plan_name(plan), took.cpu_ms, took.memory_mb);
}

void estimates_learn_duration(struct estimates *estimates, const char *name, uint64_t ms)
{
    const struct estimate *known = table_get(&estimates->by_source, span_of_text(name));
    remember(estimates, name, ms, known ? known->memory_mb : 0);
}

bool estimates_link_repays_travel(const struct estimates *estimates, const struct plan *plan)
{
    uint32_t ms = estimates_guess(estimates, plan).cpu_ms;
    return ms >= SHORTEST_TRAVELLING_LINK_MS && ms >= 2 * plan->link.bytes / TRAVEL_RATE;
}

void estimates_free(struct estimates *estimates)
{
    table_free(&estimates->by_source, free);
}
