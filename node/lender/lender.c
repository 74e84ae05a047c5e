#include "node/lender/lender.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "node/host/sysinfo.h"
#include "node/io/send.h"
#include "node/lender/cas_expiry.h"
#include "node/lender/lease.h"
#include "node/lender/origin_conn.h"
#include "node/lender/relay.h"
#include "node/lender/sandbox_pool.h"
#include "node/lender/task_priority.h"
#include "node/lender/watchdog.h"
#include "node/proto/peer.h"
#include "sched/memory.h"
#include "toolchain/action/cpu_id.h"

/* An idle sandbox keeps its files in memory for the origin's next task. */
#define WORKER_LINGER_MS 30000

uint32_t lending_cores(const struct lending *lending)
{
    uint32_t slots =
        lending->obstacle.text[0] || !lending->stance.lends ? 0 : lending->options.slots;
    return slots - MIN_OF(slots, lending->reserved);
}

static uint64_t store_cap(const struct lending *lending)
{
    return lending->limits.store_mb * (uint64_t)MIB;
}

static void trim_store(struct lending *lending)
{
    uint64_t spooled = relay_trim(lending);
    store_trim(lending->store,
               store_cap(lending) / 8 * 7 - MIN_OF(spooled, store_cap(lending) / 2));
    lending->stored_since_trim = 0;
}

static void on_tick(uv_timer_t *timer)
{
    struct lending *lending = timer->data;
    for (size_t i = lending->borrowers.count; i--;)
        borrower_tick(lending->borrowers.items[i]);
    for (size_t i = lending->workers.count; i--;) {
        struct worker *worker = lending->workers.items[i];
        if (!worker->hold && uv_now(lending->loop) - worker->idle_since > WORKER_LINGER_MS)
            worker_retire(worker);
    }
    shelves_expire(lending);
    /* Not under a task, which may have yet to open what was fetched for it, unless it is far over.
     */
    if (lending->stored_since_trim >
        (lending->holds.count ? MAX_OF(store_cap(lending), GIB) : store_cap(lending) / 8))
        trim_store(lending);
    uv_timer_stop(timer);
    if (!lending->workers.count) {
        worker_end_nursery(lending);
        compress_release();
        mem_release();
    }
    lending_advance(lending);
}

static struct hold *oldest_waiting(const struct lending *lending)
{
    for (size_t i = 0; i < lending->holds.count; i++)
        if (!lending->holds.items[i]->worker)
            return lending->holds.items[i];
    return NULL;
}

/* Returns whether to try again later: an origin has yet to answer, or memory is short. */
static bool steal(struct lending *lending, uint32_t cores)
{
    struct source *sources[LIMIT_CONNECTIONS];
    size_t count = lending->borrowers.count;
    bool is_waiting = false;
    for (size_t i = 0; i < count; i++)
        sources[i] = &lending->borrowers.items[i]->source;
    uint32_t room_mb = count && cores ? guard_room_mb(lending) : 0;
    for (struct steal next; room_mb >= MEMORY_LEAST_TASK_MB &&
                            steal_next(sources, count, cores, uv_now(lending->loop), &next);) {
        struct buf message = {0};
        struct wire_out out = wire_begin_message(&message, PEER_STEAL);
        wire_put_uint(&out, "ahead", next.ahead);
        wire_put_uint(&out, "cpu", lending->processor);
        wire_put_uint(&out, "room_mb", room_mb);
        wire_put_bool(&out, "present", lending->stance.owner_present);
        send_and_free(lending->borrowers.items[next.source]->channel, &message);
    }
    for (size_t i = 0; i < count; i++)
        is_waiting |=
            sources[i]->asked || (sources[i]->has_work && cores && room_mb < MEMORY_LEAST_TASK_MB);
    return is_waiting;
}

void lending_advance(struct lending *lending)
{
    uint32_t cores = lending_cores(lending);
    for (struct hold *hold;
         (!cores || lending->running < cores) && (hold = oldest_waiting(lending));)
        if (!cores)
            hold_hand_back(hold, RETURN_FOR_OWNER);
        else if (hold->expected_mb > guard_room_mb(lending))
            hold_hand_back(hold, RETURN_FOR_ROOM);
        else
            hold_start(hold);
    guard_watch(lending);
    bool is_waiting = steal(lending, cores);
    if ((is_waiting || lending->nursery || lending->left_shelves.count ||
         lending->stored_since_trim > store_cap(lending) / 8) &&
        !uv_is_active((uv_handle_t *)&lending->timer))
        uv_timer_start(&lending->timer, on_tick, PEER_BEAT_MS, 0);
}

struct lending *lending_open(uv_loop_t *loop, const struct lending_options *options,
                             struct err *err)
{
    struct lending *lending = mem_new(sizeof *lending);
    lending->loop = loop;
    lending->options = *options;
    if (store_open(options->local_dir, lending->store, sizeof lending->store, err)) {
        free(lending);
        return NULL;
    }
    store_clear_private(lending->store);
    lending->total_mb = probe_total_mb();
    lending->stance.priority = PRIORITY_IDLE;
    lending->processor = processor_signature();
    uv_timer_t *timers[] = {&lending->timer, &lending->rank_timer, &lending->guard_timer,
                            &lending->relay_timer};
    for (size_t i = 0; i < COUNT_OF(timers); i++, lending->open_timers++) {
        uv_timer_init(loop, timers[i]);
        timers[i]->data = lending;
    }
    if (options->slots) {
        rank_probe(&lending->powers);
        worker_probe(lending, &lending->obstacle);
        lending->yield_obstacle = rank_yield_obstacle();
    }
    return lending;
}

static void on_timer_closed(uv_handle_t *timer)
{
    struct lending *lending = timer->data;
    if (!--lending->open_timers)
        free(lending);
}

void lending_close(struct lending *lending)
{
    lending_forget(lending, NULL);
    worker_end_nursery(lending);
    free(lending->borrowers.items);
    free(lending->holds.items);
    free(lending->workers.items);
    free(lending->left_shelves.items);
    free(lending->spools.items);
    free(lending->followers.items);
    free(lending->pulls.items);
    uv_close((uv_handle_t *)&lending->relay_timer, on_timer_closed);
    uv_close((uv_handle_t *)&lending->timer, on_timer_closed);
    uv_close((uv_handle_t *)&lending->rank_timer, on_timer_closed);
    uv_close((uv_handle_t *)&lending->guard_timer, on_timer_closed);
}

const char *lending_store(const struct lending *lending)
{
    return lending->store;
}

static const char *priority_note(const struct lending *lending)
{
    if (lending->yield_obstacle && lending->stance.priority == PRIORITY_IDLE)
        return lending->yield_obstacle;
    if (lending->powers.cpu_count > 1 && !lending->powers.has_realtime &&
        lending->stance.priority == PRIORITY_REALTIME)
        return "real-time priority is not permitted to this node, so tasks run at normal priority; "
               "the system service has it";
    return "";
}

struct lending_status lending_status(struct lending *lending)
{
    struct lending_status status = {
        .running = lending->running,
        .priority = rank_for_slot(&lending->powers, lending->stance.priority, 0),
        .obstacle = lending->obstacle.text,
        .priority_note = priority_note(lending)};
    if (*status.obstacle || !lending->stance.lends || !lending->options.slots)
        return status;
    if (!lending->running && guard_room_mb(lending) < MEMORY_LEAST_TASK_MB)
        status.obstacle = "free memory is down to the reserve";
    else
        status.slots = lending->options.slots;
    return status;
}

void lending_set_stance(struct lending *lending, const struct work_stance *stance)
{
    bool priority_changes = stance->priority != lending->stance.priority;
    lending->stance = *stance;
    if (priority_changes)
        ranking_apply(lending);
    if (!stance->lends)
        worker_stop_all(lending);
    lending_advance(lending);
}

void lending_set_limits(struct lending *lending, const struct work_limits *limits)
{
    bool cap_changes = limits->store_mb != lending->limits.store_mb;
    lending->limits = *limits;
    if (cap_changes)
        trim_store(lending);
}

void lending_set_reserved(struct lending *lending, uint32_t cores)
{
    lending->reserved = cores;
    lending_advance(lending);
}

void lending_accept(struct lending *lending, int socket_fd)
{
    if (lending->options.credentials->key)
        borrower_accept(lending, socket_fd);
    else
        close(socket_fd);
}

void lending_forget(struct lending *lending, const struct node_id *origin)
{
    char name[NODE_ID_TEXT_SIZE];
    if (origin)
        node_id_to_text(origin, name);
    for (size_t i = lending->borrowers.count; i--;)
        if (!origin || !strcmp(lending->borrowers.items[i]->shelf.origin, name))
            borrower_close(lending->borrowers.items[i]);
    if (!origin)
        relay_forget(lending);
    shelves_forget(lending, origin ? name : NULL);
    lending_advance(lending);
}
