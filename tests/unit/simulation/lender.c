/* Steals and runs tasks as node/lender/ does. */
#include <string.h>

#include "node/proto/peer.h"
#include "tests/unit/simulation/world.h"

#define MOST_BORROWERS 64

static void tell(const struct hold *hold, enum note_type type, uint64_t value)
{
    end_send(&hold->connection->at_lender,
             (struct note){type, .lease = hold->lease, .value = value, .task = hold->task});
}

/* Keeps the order, since the oldest starts first. */
static void drop_hold(struct pc *pc, size_t index)
{
    struct hold *hold = &pc->holds.items[index];
    hold->connection->source.held--;
    memmove(hold, hold + 1, (--pc->holds.count - index) * sizeof *hold);
}

/* With lease 0, all of that connection's. */
static void drop_holds(struct pc *pc, const struct connection *connection, uint64_t lease)
{
    for (size_t i = pc->holds.count; i--;)
        if (pc->holds.items[i].connection == connection &&
            (!lease || pc->holds.items[i].lease == lease))
            drop_hold(pc, i);
}

static void take(struct pc *pc, struct connection *connection, const struct note *note)
{
    struct hold hold = {.connection = connection, .task = note->task, .lease = note->lease};
    REQUIRE(pc->world, steal_granted(&connection->source));
    if (pc->holds.count >= 2 * (size_t)pc->cores) {
        tell(&hold, NOTE_ENDED, LEASE_RETURNED);
        return;
    }
    VEC_PUSH(pc->holds, hold);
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
            drop_holds(pc, connection, note.lease);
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
    for (size_t i = pc->holds.count; i--;) {
        struct hold *hold = &pc->holds.items[i];
        if (i >= pc->cores) {
            if (is_beat)
                tell(hold, NOTE_BEAT, 0);
            continue;
        }
        if (!hold->is_running)
            tell(hold, NOTE_STARTED, 0);
        hold->is_running = true;
        hold->cpu_ms += SIM_STEP_MS * pc->speed;
        bool is_done = hold->cpu_ms >= hold->task->cost_ms;
        if (is_beat || is_done)
            tell(hold, NOTE_PROGRESS, (uint64_t)hold->cpu_ms);
        if (is_done) {
            tell(hold, NOTE_ENDED, choose_ending(pc->world));
            drop_hold(pc, i);
        }
    }
}

static void steal(struct pc *pc)
{
    struct source *sources[MOST_BORROWERS];
    size_t count = pc->borrowers.count;
    REQUIRE(pc->world, count <= MOST_BORROWERS);
    for (size_t i = 0; i < count; i++)
        sources[i] = &pc->borrowers.items[i]->source;
    for (struct steal next; steal_next(sources, count, pc->cores, pc_now(pc), &next);)
        end_send(&pc->borrowers.items[next.source]->at_lender,
                 (struct note){NOTE_STEAL, .value = next.ahead});
}

void lender_step(struct pc *pc)
{
    for (size_t i = pc->borrowers.count; i--;) {
        struct connection *connection = pc->borrowers.items[i];
        if (listen_to(pc, connection))
            continue;
        drop_holds(pc, connection, 0);
        end_close(&connection->at_lender);
        VEC_SWAP_REMOVE(pc->borrowers, i);
    }
    run_tasks(pc);
    steal(pc);
}
