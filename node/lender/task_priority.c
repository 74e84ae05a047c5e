#include "node/lender/task_priority.h"

/* A process that was being forked during one pass has its parent's old priority, and a starved
 * parent can be slow to finish the fork. So passes are repeated, at growing intervals. */
#define FIRST_REPEAT_MS 10
#define LAST_REPEAT_MS 5000

static void rank_one(void *context, pid_t group, pid_t thread)
{
    struct lending *lending = context;
    for (size_t i = 0; i < lending->workers.count; i++) {
        struct worker *worker = lending->workers.items[i];
        if (worker->group == group) {
            worker->is_stuck |=
                !rank_thread(&lending->powers, thread, worker->priority, worker->slot);
            return;
        }
    }
    /* A sandbox that is on its way out must not take its time from the owner either. */
    if (group != lending->nursery && lending->stance.priority == PRIORITY_IDLE)
        rank_thread(&lending->powers, thread, PRIORITY_IDLE, 0);
}

static bool wants_realtime(const struct lending *lending)
{
    return lending->nursery &&
           rank_for_slot(&lending->powers, lending->stance.priority, 0) == PRIORITY_REALTIME;
}

static void on_later_pass(uv_timer_t *timer)
{
    struct lending *lending = timer->data;
    if (!lending->nursery)
        return;
    if (lending->was_reranked)
        rank_each_thread(lending->nursery, rank_one, lending);
    bool yields = lending->stance.priority == PRIORITY_IDLE;
    if (yields == lending->session_yields || rank_session(lending->nursery, yields)) {
        lending->session_yields = yields;
        lending->rank_repeat_ms += lending->rank_repeat_ms / 2;
    }
    if (lending->rank_repeat_ms <= LAST_REPEAT_MS)
        uv_timer_start(timer, on_later_pass, lending->rank_repeat_ms, 0);
}

static void apply(struct lending *lending)
{
    if (wants_realtime(lending))
        rank_node(true);
    for (size_t i = 0; i < lending->workers.count; i++) {
        struct worker *worker = lending->workers.items[i];
        worker->priority = rank_for_slot(&lending->powers, lending->stance.priority, worker->slot);
    }
    lending->rank_repeat_ms = FIRST_REPEAT_MS;
    on_later_pass(&lending->rank_timer);
    if (!wants_realtime(lending) && lending->powers.has_realtime)
        rank_node(false);
}

void ranking_start(struct lending *lending)
{
    lending->was_reranked = false;
    apply(lending);
}

void ranking_apply(struct lending *lending)
{
    lending->was_reranked = true;
    apply(lending);
}

void ranking_prepare(struct worker *worker, unsigned slot)
{
    struct lending *lending = worker->borrower->lending;
    enum priority priority = rank_for_slot(&lending->powers, lending->stance.priority, slot);
    bool is_ready = worker->is_ranked && worker->priority == priority &&
                    (worker->slot == slot || !lending->powers.needs_pinning);
    worker->priority = priority;
    worker->slot = slot;
    if (!worker->is_ranked)
        worker->is_stuck = !rank_thread(&lending->powers, worker->group, priority, slot);
    else if (!is_ready)
        rank_each_thread(lending->nursery, rank_one, lending);
    worker->is_ranked = true;
}
