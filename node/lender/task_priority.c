/* Keeps the running sandboxes at the priority that the lend policy asks for. */
#include "node/lender/state.h"

/* A process that was being forked during one pass has its parent's old priority, and a starved
 * parent can be slow to finish the fork. So passes are repeated, at growing intervals. */
#define FIRST_REPEAT_MS 10
#define LAST_REPEAT_MS 5000

static void renice_thread(void *context, pid_t group, pid_t thread)
{
    struct lender *lender = context;
    for (size_t i = 0; i < lender->sandboxes.count; i++) {
        struct pooled_sandbox *sandbox = lender->sandboxes.items[i];
        if (sandbox->group == group) {
            sandbox->is_stuck |=
                !priority_set_thread(&lender->powers, thread, sandbox->priority, sandbox->slot);
            return;
        }
    }
    /* A sandbox that is on its way out must not take its time from the owner either. */
    if (group != lender->zygote && lender->policy.priority == PRIORITY_IDLE)
        priority_set_thread(&lender->powers, thread, PRIORITY_IDLE, 0);
}

static bool wants_realtime(const struct lender *lender)
{
    return lender->zygote &&
           priority_for_slot(&lender->powers, lender->policy.priority, 0) == PRIORITY_REALTIME;
}

static void on_later_pass(uv_timer_t *timer)
{
    struct lender *lender = timer->data;
    if (!lender->zygote)
        return;
    if (lender->was_reniced)
        priority_each_thread(lender->zygote, renice_thread, lender);
    bool yields = lender->policy.priority == PRIORITY_IDLE;
    if (yields == lender->session_yields || priority_set_session(lender->zygote, yields)) {
        lender->session_yields = yields;
        lender->renice_repeat_ms += lender->renice_repeat_ms / 2;
    }
    if (lender->renice_repeat_ms <= LAST_REPEAT_MS)
        uv_timer_start(timer, on_later_pass, lender->renice_repeat_ms, 0);
}

void renice_all(struct lender *lender, bool is_new)
{
    lender->was_reniced = !is_new;
    if (wants_realtime(lender))
        priority_set_node(true);
    for (size_t i = 0; i < lender->sandboxes.count; i++) {
        struct pooled_sandbox *sandbox = lender->sandboxes.items[i];
        sandbox->priority =
            priority_for_slot(&lender->powers, lender->policy.priority, sandbox->slot);
    }
    lender->renice_repeat_ms = FIRST_REPEAT_MS;
    on_later_pass(&lender->renice_timer);
    if (!wants_realtime(lender) && lender->powers.has_realtime)
        priority_set_node(false);
}

void renice_prepare(struct pooled_sandbox *sandbox, unsigned slot)
{
    struct lender *lender = sandbox->conn->lender;
    enum priority priority = priority_for_slot(&lender->powers, lender->policy.priority, slot);
    bool is_ready = sandbox->has_priority && sandbox->priority == priority &&
                    (sandbox->slot == slot || !lender->powers.needs_pinning);
    sandbox->priority = priority;
    sandbox->slot = slot;
    if (!sandbox->has_priority)
        sandbox->is_stuck = !priority_set_thread(&lender->powers, sandbox->group, priority, slot);
    else if (!is_ready)
        priority_each_thread(lender->zygote, renice_thread, lender);
    sandbox->has_priority = true;
}
