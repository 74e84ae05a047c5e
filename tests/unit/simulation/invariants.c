/* What must hold after every step, whatever has gone wrong. */
#include "tests/unit/simulation/world.h"

/* Returns how many jobs have no lease. */
static size_t check_tasks(const struct pc *pc)
{
    size_t unleased = 0, leases = 0;
    for (const struct task *task = pc->tasks; task < pc->tasks + TASKS; task++) {
        const struct job *job = task->job;
        REQUIRE(pc->world, task->applied + task->is_local + (job != NULL) == task->is_submitted);
        if (!job)
            continue;
        REQUIRE(pc->world, job->reruns <= DISPATCH_MOST_RERUNS);
        REQUIRE(pc->world, !job->leases[1] || job->leases[0]);
        unleased += !job->leases[0];
        for (size_t i = 0; i < COUNT_OF(job->leases) && job->leases[i]; i++, leases++) {
            const struct dispatch_lease *lease = job->leases[i];
            REQUIRE(pc->world, lease->job == job);
            REQUIRE(pc->world, dispatch_find_lease(lease->lender, lease->id) == lease);
            REQUIRE(pc->world, !i || lease->lender != job->leases[0]->lender);
        }
    }
    REQUIRE(pc->world, leases == pc->dispatch.lease_count);
    return unleased;
}

static void check_origin(const struct pc *pc)
{
    const struct dispatch *dispatch = &pc->dispatch;
    size_t leases = 0;
    REQUIRE(pc->world, check_tasks(pc) == dispatch->queue.count);
    for (size_t i = 0; i < dispatch->queue.count; i++) {
        const struct job *job = dispatch->queue.items[i];
        REQUIRE(pc->world, !job->leases[0]);
        REQUIRE(pc->world, !i || dispatch->queue.items[i - 1]->expected_ms <= job->expected_ms);
    }
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct dispatch_lender *lender = dispatch->lenders.items[i];
        const struct lender_conn *conn = lender->owner;
        REQUIRE(pc->world, lender->leases.count <= 2 * (size_t)lender->slots);
        REQUIRE(pc->world, conn->connection || !lender->leases.count);
        leases += lender->leases.count;
    }
    REQUIRE(pc->world, leases == dispatch->lease_count);
    /* Gossip has reported every coming and going. */
    REQUIRE(pc->world,
            !pc->node->swim || dispatch->lenders.count == swim_live_count(pc->node->swim));
}

void invariants_check(const struct world *world)
{
    for (size_t i = 0; i < ORIGINS; i++)
        check_origin(&world->pcs[i]);
}
