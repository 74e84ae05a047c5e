#include "tests/unit/simulation/world.h"

#include <stdlib.h>

#include "tests/unit/unit.h"

#define RETRANSMIT_MS 200
#define SUBMITTING_MS 30000

void world_require(const struct world *world, bool leases, const char *what)
{
    if (!leases)
        fail_msg("SIM_SEED=%ju fails at %ju ms: %s", (uintmax_t)world->seed,
                 (uintmax_t)world->network->now, what);
}

uint64_t world_random(struct world *world, uint64_t below)
{
    return network_random(world->network, below);
}

uint64_t pc_now(const struct pc *pc)
{
    return pc->world->network->now + pc->node->skew;
}

struct connection *connection_open(struct pc *origin, const struct member *lender)
{
    struct connection *connection = mem_new(sizeof *connection);
    struct pc *target = &origin->world->pcs[network_index_of(&lender->address)];
    connection->at_origin = (struct end){origin, &connection->at_lender, .is_open = true};
    connection->at_lender = (struct end){target, &connection->at_origin, .is_open = true};
    VEC_PUSH(origin->world->connections, connection);
    if (target->node->swim)
        VEC_PUSH(target->origins, connection);
    else
        connection->at_lender.is_open = false;
    return connection;
}

void end_send(struct end *end, struct note note)
{
    struct world *world = end->pc->world;
    const struct network *network = world->network;
    note.due = network->now + SIM_STEP_MS * (1 + world_random(world, 1 + network->jitter_steps));
    for (uint64_t wait = RETRANSMIT_MS; world_random(world, 100) < network->loss_percent; wait *= 2)
        note.due += MIN_OF(wait, 3000);
    if (end->other->is_open)
        VEC_PUSH(end->other->inbox, note);
}

void end_close(struct end *end)
{
    end_send(end, (struct note){.type = NOTE_CLOSE});
    end->is_open = false;
}

bool end_receive(struct end *end, struct note *note)
{
    if (end->taken == end->inbox.count || end->pc->node->side != end->other->pc->node->side ||
        end->inbox.items[end->taken].due > end->pc->world->network->now)
        return false;
    *note = end->inbox.items[end->taken++];
    end->heard_at = pc_now(end->pc);
    return true;
}

static void on_member_changed(void *context, size_t viewer, const struct member *member)
{
    struct world *world = context;
    world->counts->deaths += member->state == MEMBER_DEAD;
    if (viewer < ORIGINS)
        origin_member_changed(&world->pcs[viewer], member);
}

static void start(struct pc *pc)
{
    pc->node->status.slots = pc->cores;
    pc->node->status.owner_present = pc->speed < 1;
    swim_set_status(pc->node->swim, &pc->node->status);
    origin_start(pc);
}

void pc_restart(struct pc *pc)
{
    int side = pc->node->side;
    network_start(pc->world->network, pc->index, pc->index);
    pc->node->side = side;
    start(pc);
}

void pc_crash(struct pc *pc, bool loses_power)
{
    for (size_t i = 0; i < pc->world->connections.count; i++) {
        struct connection *connection = pc->world->connections.items[i];
        struct end *end =
            connection->at_origin.pc == pc ? &connection->at_origin : &connection->at_lender;
        if (end->pc != pc || !end->is_open)
            continue;
        if (!loses_power)
            end_close(end);
        end->is_open = false;
    }
    origin_stop(pc);
    pc->origins.count = pc->leases.count = 0;
    network_stop(pc->world->network, pc->index, false);
}

/* Tasks come in bursts, as make starts them. One in ten takes far longer than expected. */
static void invent_tasks(struct pc *pc)
{
    struct world *world = pc->world;
    uint64_t at = 0;
    for (struct task *task = pc->tasks; task < pc->tasks + TASKS; task++) {
        if (!world_random(world, 15))
            at = world_random(world, SUBMITTING_MS);
        task->submit_at = 1000 + at;
        task->expected_ms = 50 + (uint32_t)world_random(world, 1500);
        task->cost_ms = task->expected_ms * (world_random(world, 10) ? 1 : 9);
    }
}

struct world *world_new(uint64_t seed, struct sim_counts *counts)
{
    struct world *world = mem_new(sizeof *world);
    *world = (struct world){.seed = seed, .network = network_new(PCS, seed), .counts = counts};
    world->network->member_changed = on_member_changed;
    world->network->context = world;
    for (size_t i = 0; i < PCS; i++) {
        struct pc *pc = &world->pcs[i];
        *pc = (struct pc){.world = world, .index = i, .node = &world->network->nodes[i]};
        pc->cores = (uint32_t)(i < ORIGINS ? world_random(world, 3) : 1 + world_random(world, 4));
        pc->speed = world_random(world, 5) ? 1 : 0.15;
        if (i < ORIGINS)
            invent_tasks(pc);
        start(pc);
    }
    return world;
}

void world_free(struct world *world)
{
    for (struct pc *pc = world->pcs; pc < world->pcs + PCS; pc++) {
        if (pc->node->swim)
            pc_crash(pc, true);
        free(pc->origins.items);
        free(pc->leases.items);
    }
    for (size_t i = 0; i < world->connections.count; i++) {
        free(world->connections.items[i]->at_origin.inbox.items);
        free(world->connections.items[i]->at_lender.inbox.items);
        free(world->connections.items[i]);
    }
    free(world->connections.items);
    network_free(world->network);
    free(world);
}

static void run_node(struct pc *pc)
{
    struct world *world = pc->world;
    if (pc->index < ORIGINS)
        origin_step(pc);
    lender_step(pc);
    if (!world_random(world, 300)) /* announcements, which find the members that were forgotten */
        network_say_hello(world->network, pc->index, world_random(world, PCS));
    pc->node->status.queued = (uint32_t)pc->dispatch.queue.count;
    swim_set_status(pc->node->swim, &pc->node->status);
    network_take_actions(world->network, pc->index);
}

void world_step(struct world *world)
{
    network_run(world->network, SIM_STEP_MS);
    for (struct pc *pc = world->pcs; pc < world->pcs + PCS; pc++) {
        if (world->network->now < pc->node->frozen_until)
            continue;
        if (pc->index < ORIGINS)
            origin_finish_local_tasks(pc);
        if (pc->node->swim)
            run_node(pc);
    }
    invariants_check(world);
}
