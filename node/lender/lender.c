/* Steals tasks while there are cores and memory for them, and starts them. */
#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "node/host/sysinfo.h"
#include "node/lender/state.h"
#include "node/stats/protocol.h"
#include "sched/memory.h"
#include "toolchain/action/cpu_id.h"

/* An idle sandbox keeps its files in memory for the origin's next task. */
#define SANDBOX_LINGER_MS 30000
#define SCOPE_LINGER_MS 10000

uint32_t lender_cores(const struct lender *lender)
{
    uint32_t slots = lender->obstacle.text[0] || !lender->policy.lends ? 0 : lender->options.slots;
    return slots - MIN_OF(slots, lender->reserved);
}

static uint64_t cas_cap(const struct lender *lender)
{
    return lender->limits.store_mb * (uint64_t)MIB;
}

static void trim_cas(struct lender *lender)
{
    uint64_t spooled = relay_trim(lender);
    cas_trim(lender->cas_dir, cas_cap(lender) / 8 * 7 - MIN_OF(spooled, cas_cap(lender) / 2));
    lender->stored_since_trim = 0;
}

static void on_tick(uv_timer_t *timer)
{
    struct lender *lender = timer->data;
    for (size_t i = lender->conns.count; i--;)
        origin_conn_tick(lender->conns.items[i]);
    for (size_t i = lender->sandboxes.count; i--;) {
        struct pooled_sandbox *sandbox = lender->sandboxes.items[i];
        if (!sandbox->lease && uv_now(lender->loop) - sandbox->idle_since > SANDBOX_LINGER_MS)
            sandbox_pool_retire(sandbox);
    }
    cas_expiry_delete(lender, NULL, SCOPE_LINGER_MS);
    /* A task may have yet to open what was fetched for it, so then only if it is far over. */
    if (lender->stored_since_trim >
        (lender->leases.count ? MAX_OF(cas_cap(lender), GIB) : cas_cap(lender) / 8))
        trim_cas(lender);
    uv_timer_stop(timer);
    if (!lender->sandboxes.count) {
        sandbox_pool_end_zygote(lender);
        compress_release();
        mem_release();
    }
    lender_advance(lender);
}

static struct lease *oldest_waiting(const struct lender *lender)
{
    for (size_t i = 0; i < lender->leases.count; i++)
        if (!lender->leases.items[i]->sandbox)
            return lender->leases.items[i];
    return NULL;
}

/* Returns whether to try again later: an origin has yet to answer, or memory is short. */
static bool steal(struct lender *lender, uint32_t cores)
{
    struct steal_source *sources[LIMIT_CONNECTIONS];
    size_t count = lender->conns.count;
    for (size_t i = 0; i < count; i++)
        sources[i] = &lender->conns.items[i]->source;
    uint32_t spare_mb = count && cores ? watchdog_spare_mb(lender) : 0;
    bool has_memory = spare_mb >= MEMORY_LEAST_TASK_MB, is_waiting = false;
    struct steal next;
    while (has_memory && steal_next(sources, count, cores, uv_now(lender->loop), &next))
        SEND(lender->conns.items[next.source]->channel, peer_steal, .ahead = next.ahead,
             .cpu = lender->processor, .spare_mb = spare_mb,
             .present = lender->policy.owner_present);
    for (size_t i = 0; i < count; i++)
        is_waiting |= sources[i]->asked || (sources[i]->has_work && cores && !has_memory);
    return is_waiting;
}

void lender_advance(struct lender *lender)
{
    uint32_t cores = lender_cores(lender);
    for (struct lease *lease;
         (!cores || lender->running < cores) && (lease = oldest_waiting(lender));)
        if (!cores)
            lease_return(lease, RETURN_FOR_OWNER);
        else if (lease->expected_mb > watchdog_spare_mb(lender))
            lease_return(lease, RETURN_FOR_CAPACITY);
        else
            lease_start(lease);
    watchdog_arm(lender);
    bool is_waiting = steal(lender, cores);
    if ((is_waiting || lender->zygote || lender->expiring.count ||
         lender->stored_since_trim > cas_cap(lender) / 8) &&
        !uv_is_active((uv_handle_t *)&lender->timer))
        uv_timer_start(&lender->timer, on_tick, PEER_BEAT_MS, 0);
}

struct lender *lender_open(uv_loop_t *loop, const struct lender_options *options, struct err *err)
{
    struct lender *lender = mem_new(sizeof *lender);
    lender->loop = loop;
    lender->options = *options;
    if (cas_open(options->local_dir, lender->cas_dir, sizeof lender->cas_dir, err)) {
        free(lender);
        return NULL;
    }
    cas_clear_private(lender->cas_dir);
    lender->total_mb = sysinfo_total_mb();
    lender->policy.priority = PRIORITY_IDLE;
    lender->processor = cpu_id_read();
    uv_timer_t *timers[] = {&lender->timer, &lender->renice_timer, &lender->watchdog_timer,
                            &lender->relay_timer};
    for (size_t i = 0; i < COUNT_OF(timers); i++, lender->open_timers++) {
        uv_timer_init(loop, timers[i]);
        timers[i]->data = lender;
    }
    if (options->slots) {
        priority_find_limits(&lender->powers);
        sandbox_pool_test(lender, &lender->obstacle);
        lender->yield_obstacle = priority_yield_obstacle();
    }
    return lender;
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct lender *lender = timer->data;
    if (!--lender->open_timers)
        free(lender);
}

void lender_close(struct lender *lender)
{
    lender_forget(lender, NULL);
    sandbox_pool_end_zygote(lender);
    free(lender->conns.items);
    free(lender->leases.items);
    free(lender->sandboxes.items);
    free(lender->expiring.items);
    free(lender->spools.items);
    free(lender->followers.items);
    free(lender->pulls.items);
    uv_close((uv_handle_t *)&lender->relay_timer, on_timer_closed);
    uv_close((uv_handle_t *)&lender->timer, on_timer_closed);
    uv_close((uv_handle_t *)&lender->renice_timer, on_timer_closed);
    uv_close((uv_handle_t *)&lender->watchdog_timer, on_timer_closed);
}

const char *lender_cas_dir(const struct lender *lender)
{
    return lender->cas_dir;
}

static const char *priority_note(const struct lender *lender)
{
    if (lender->yield_obstacle && lender->policy.priority == PRIORITY_IDLE)
        return lender->yield_obstacle;
    if (lender->powers.cpu_count > 1 && !lender->powers.has_realtime &&
        lender->policy.priority == PRIORITY_REALTIME)
        return "real-time priority is not permitted to this node, so tasks run at normal priority; "
               "the system service has it";
    return "";
}

struct lender_status lender_status(struct lender *lender)
{
    struct lender_status status = {
        .running = lender->running,
        .priority = priority_for_slot(&lender->powers, lender->policy.priority, 0),
        .obstacle = lender->obstacle.text,
        .priority_note = priority_note(lender)};
    if (*status.obstacle || !lender->policy.lends || !lender->options.slots)
        return status;
    if (!lender->running && watchdog_spare_mb(lender) < MEMORY_LEAST_TASK_MB)
        status.obstacle = "free memory is down to the reserve";
    else
        status.slots = lender->options.slots;
    return status;
}

void lender_write_running(const struct lender *lender, const struct node_id *asker,
                          struct wire_out *lanes)
{
    for (size_t i = 0; i < lender->leases.count && lanes->count < LIMIT_SLOTS; i++) {
        const struct lease *lease = lender->leases.items[i];
        const struct channel_peer *origin = channel_peer(lease->conn->channel);
        if (!lease->sandbox)
            continue;
        struct wire_out lane = wire_put_map(lanes, NULL);
        WIRE_PUT(&lane, stats_lane, .origin = span_of_text(origin->name),
                 .ms = (uint32_t)(uv_now(lender->loop) - lease->started_at),
                 .lease = asker && node_id_equal(asker, &origin->id) ? lease->id : 0);
    }
}

void lender_set_policy(struct lender *lender, const struct lend_policy *policy)
{
    bool priority_changes = policy->priority != lender->policy.priority;
    lender->policy = *policy;
    if (priority_changes)
        renice_all(lender, false);
    if (!policy->lends)
        sandbox_pool_stop_all(lender);
    lender_advance(lender);
}

void lender_set_limits(struct lender *lender, const struct lend_limits *limits)
{
    bool cap_changes = limits->store_mb != lender->limits.store_mb;
    lender->limits = *limits;
    if (cap_changes)
        trim_cas(lender);
}

void lender_set_reserved(struct lender *lender, uint32_t cores)
{
    lender->reserved = cores;
    lender_advance(lender);
}

void lender_forget(struct lender *lender, const struct node_id *origin)
{
    char name[NODE_ID_TEXT_SIZE];
    if (origin)
        node_id_to_text(origin, name);
    for (size_t i = lender->conns.count; i--;)
        if (!origin || !strcmp(lender->conns.items[i]->cas_scope.origin, name))
            origin_conn_close(lender->conns.items[i]);
    if (!origin)
        relay_forget(lender);
    cas_expiry_delete(lender, origin ? name : NULL, 0);
    lender_advance(lender);
}
