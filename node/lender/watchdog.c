/* Keeps tasks within the memory and time that the PC's owner allows them. */
#include "node/host/sysinfo.h"
#include "node/lender/state.h"
#include "sched/memory.h"

#define WATCH_MS 200
/* By then most of what a compiler will take shows in the kernel's figure. */
#define GROWN_MS 3000

static struct memory_budget read_memory(struct lender *lender)
{
    uint64_t now = uv_now(lender->loop);
    if (now - lender->memory_read_at >= WATCH_MS / 2) {
        lender->available_mb = sysinfo_free_mb();
        lender->memory_read_at = now;
    }
    struct memory_budget memory = {lender->available_mb, lender->limits.memory_reserve_mb, 0};
    if (!memory.reserve_mb)
        memory.reserve_mb = memory_default_reserve(lender->total_mb);
    for (size_t i = 0; i < lender->leases.count; i++) {
        const struct lease *lease = lender->leases.items[i];
        if (lease->sandbox && now - lease->started_at < GROWN_MS)
            memory.promised_mb += lease->expected_mb;
    }
    return memory;
}

uint32_t watchdog_spare_mb(struct lender *lender)
{
    struct memory_budget memory = read_memory(lender);
    return memory_spare(&memory);
}

static void on_watch(uv_timer_t *timer)
{
    struct lender *lender = timer->data;
    struct memory_budget memory = read_memory(lender);
    uint32_t excess = memory_excess_tasks(&memory, lender->running);
    uint64_t longest_ms = lender->limits.task_seconds * (uint64_t)1000;
    for (size_t i = lender->sandboxes.count; memory.available_mb < memory.reserve_mb && i--;)
        if (!lender->sandboxes.items[i]->lease)
            sandbox_pool_retire(lender->sandboxes.items[i]);
    /* The youngest first, as it loses least. */
    for (size_t i = lender->leases.count; i--;) {
        struct lease *lease = lender->leases.items[i];
        if (lease->sandbox && excess) {
            excess--;
            lease_return(lease, RETURN_FOR_MEMORY);
        } else if (lease->sandbox && longest_ms &&
                   uv_now(lender->loop) - lease->started_at > longest_ms) {
            lease_decline(lease, "it ran longer than a lender's task-time allows");
        }
    }
    lender_advance(lender);
}

void watchdog_arm(struct lender *lender)
{
    uv_timer_t *timer = &lender->watchdog_timer;
    uint64_t due_ms = lender->running ? WATCH_MS : 5 * WATCH_MS;
    if (lender->sandboxes.count &&
        (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > due_ms))
        uv_timer_start(timer, on_watch, due_ms, 0);
}
