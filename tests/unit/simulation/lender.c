/* Steals and runs tasks as node/lender/ does. */
#include <string.h>

#include "node/proto/peer.h"
#include "tests/unit/simulation/world.h"

#define MOST_ORIGINS 64

static void tell(const struct sim_lease *held, enum note_type type, uint64_t value)
{
    end_send(&held->connection->at_lender,
             (struct note){type, .lease = held->lease, .value = value, .task = held->task});
}

/* Keeps the order, since the oldest starts first. */
static void drop_lease(struct pc *pc, size_t index)
{
    struct sim_lease *held = &pc->leases.items[index];
    held->connection->source.held--;
    memmove(held, held + 1, (--pc->leases.count - index) * sizeof *held);
}

/* With lease 0, all of that connection's. */
static void drop_leases(struct pc *pc, const struct connection *connection, uint64_t lease)
{
    for (size_t i = pc->leases.count; i--;)
        if (pc->leases.items[i].connection == connection &&
            (!lease || pc->leases.items[i].lease == lease))
            drop_lease(pc, i);
}

static void take(struct pc *pc, struct connection *connection, const struct note *note)
{
    struct sim_lease held = {.connection = connection, .task = note->task, .lease = note->lease};
    REQUIRE(pc->world, steal_granted(&connection->source));
    if (pc->leases.count >= 2 * (size_t)pc->cores) {
        tell(&held, NOTE_ENDED, LEASE_RETURNED);
        return;
    }
    VEC_PUSH(pc->leases, held);
    connection->source.held++;
}

/* Returns false once the connection is over. */
static bool listen_to(struct pc *pc, struct connection *connection)
{
    struct end *end = &connection->at_lender;
    for (struct note note; end_receive(end, &note);) {
        if (note.type == NOTE_CLOSE)
            return false;
        if (note.type == NOTE_WAKE) {
            steal_woken(&connection->source, false);
            end_send(end, (struct note){.type = NOTE_BEAT});
        } else if (note.type == NOTE_NONE) {
            steal_refused(&connection->source, note.value);
        } else if (note.type == NOTE_TASK) {
            take(pc, connection, &note);
        } else if (note.type == NOTE_CANCEL) {
            drop_leases(pc, connection, note.lease);
        }
    }
    return !connection->source.held || pc_now(pc) - end->heard_at <= PEER_ORIGIN_SILENCE_MS;
}

static enum lease_ending choose_ending(struct world *world)
{
    static const enum lease_ending bad[] = {LEASE_RETURNED, LEASE_STALE, LEASE_FAILED};
    bool is_bad = world_random(world, 100) < world->bad_result_percent;
    return is_bad ? bad[world_random(world, COUNT_OF(bad))] : LEASE_FINISHED;
}

static void run_tasks(struct pc *pc)
{
    bool is_beat = pc_now(pc) - pc->beaten_at >= PEER_BEAT_MS;
    if (is_beat)
        pc->beaten_at = pc_now(pc);
    for (size_t i = pc->leases.count; i--;) {
        struct sim_lease *held = &pc->leases.items[i];
        if (i >= pc->cores) {
            if (is_beat)
                tell(held, NOTE_BEAT, 0);
            continue;
        }
        if (!held->is_running)
            tell(held, NOTE_STARTED, 0);
        held->is_running = true;
        held->cpu_ms += SIM_STEP_MS * pc->speed;
        bool is_done = held->cpu_ms >= held->task->cost_ms;
        if (is_beat || is_done)
            tell(held, NOTE_PROGRESS, (uint64_t)held->cpu_ms);
        if (is_done) {
            tell(held, NOTE_ENDED, choose_ending(pc->world));
            drop_lease(pc, i);
        }
    }
}

static void steal(struct pc *pc)
{
    struct steal_source *sources[MOST_ORIGINS];
    size_t count = pc->origins.count;
    REQUIRE(pc->world, count <= MOST_ORIGINS);
    for (size_t i = 0; i < count; i++)
        sources[i] = &pc->origins.items[i]->source;
    for (struct steal next; steal_next(sources, count, pc->cores, pc_now(pc), &next);)
        end_send(&pc->origins.items[next.source]->at_lender,
                 (struct note){NOTE_STEAL, .value = next.ahead});
}

void lender_step(struct pc *pc)
{
    for (size_t i = pc->origins.count; i--;) {
        struct connection *connection = pc->origins.items[i];
        if (listen_to(pc, connection))
            continue;
        drop_leases(pc, connection, 0);
        end_close(&connection->at_lender);
        VEC_SWAP_REMOVE(pc->origins, i);
    }
    run_tasks(pc);
    steal(pc);
}
