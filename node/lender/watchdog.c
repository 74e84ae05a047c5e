#include "node/lender/watchdog.h"

#include "node/host/sysinfo.h"
#include "node/lender/lease.h"
#include "node/lender/sandbox_pool.h"
#include "sched/memory.h"

#define WATCH_MS 200
/* By then most of what a compiler will take shows in the kernel's figure. */
#define GROWN_MS 3000

static struct memory read_memory(struct lending *lending)
{
    uint64_t now = uv_now(lending->loop);
    if (now - lending->memory_read_at >= WATCH_MS / 2) {
        lending->available_mb = probe_free_mb();
        lending->memory_read_at = now;
    }
    struct memory memory = {lending->available_mb, lending->limits.memory_reserve_mb, 0};
    if (!memory.reserve_mb)
        memory.reserve_mb = memory_default_reserve(lending->total_mb);
    for (size_t i = 0; i < lending->holds.count; i++) {
        const struct hold *hold = lending->holds.items[i];
        if (hold->worker && now - hold->started_at < GROWN_MS)
            memory.promised_mb += hold->expected_mb;
    }
    return memory;
}

uint32_t guard_room_mb(struct lending *lending)
{
    struct memory memory = read_memory(lending);
    return memory_room(&memory);
}

static void on_watch(uv_timer_t *timer)
{
    struct lending *lending = timer->data;
    struct memory memory = read_memory(lending);
    uint32_t excess = memory_excess_tasks(&memory, lending->running);
    uint64_t longest_ms = lending->limits.task_seconds * (uint64_t)1000;
    for (size_t i = lending->workers.count; memory.available_mb < memory.reserve_mb && i--;)
        if (!lending->workers.items[i]->hold)
            worker_retire(lending->workers.items[i]);
    /* The youngest first, as it loses least. */
    for (size_t i = lending->holds.count; i--;) {
        struct hold *hold = lending->holds.items[i];
        if (hold->worker && excess) {
            excess--;
            hold_hand_back(hold, RETURN_FOR_MEMORY);
        } else if (hold->worker && longest_ms &&
                   uv_now(lending->loop) - hold->started_at > longest_ms) {
            hold_send_home(hold, "it ran longer than a lender's task-time allows");
        }
    }
    lending_advance(lending);
}

void guard_watch(struct lending *lending)
{
    uv_timer_t *timer = &lending->guard_timer;
    uint64_t due_ms = lending->running ? WATCH_MS : 5 * WATCH_MS;
    if (lending->workers.count &&
        (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > due_ms))
        uv_timer_start(timer, on_watch, due_ms, 0);
}
