/* Drives the dispatcher as node/origin/ does. */
#include <stdlib.h>

#include "node/proto/peer.h"
#include "tests/unit/simulation/world.h"

static void wake(void *owner)
{
    struct lender_conn *conn = owner;
    if (!conn->connection)
        conn->connection = connection_open(conn->origin, &conn->member);
    if (!conn->owes_answer && !conn->lender->leases.count)
        conn->expecting_since = pc_now(conn->origin);
    conn->owes_answer = true;
    end_send(&conn->connection->at_origin, (struct note){.type = NOTE_WAKE});
}

static void cancel(void *owner, uint64_t lease)
{
    struct lender_conn *conn = owner;
    conn->origin->world->counts->cancelled++;
    if (conn->connection->at_origin.is_open)
        end_send(&conn->connection->at_origin, (struct note){NOTE_CANCEL, .lease = lease});
}

void origin_start(struct pc *pc)
{
    dispatch_start(&pc->dispatch, &(struct dispatch_callbacks){wake, cancel});
    pc->ticked_at = pc_now(pc);
}

static struct lender_conn *conn_at(const struct pc *pc, size_t index)
{
    return pc->dispatch.lenders.items[index]->owner;
}

static void disconnect(struct lender_conn *conn, bool has_failed)
{
    dispatch_disconnect(&conn->origin->dispatch, pc_now(conn->origin), conn->lender, has_failed);
    if (conn->connection && conn->connection->at_origin.is_open)
        end_close(&conn->connection->at_origin);
    conn->connection = NULL;
    conn->owes_answer = false;
}

static bool is_needed(const struct lender_conn *conn)
{
    return conn->connection && (conn->owes_answer || conn->lender->leases.count);
}

static void remove_conn(struct lender_conn *conn)
{
    disconnect(conn, false);
    dispatch_remove_lender(&conn->origin->dispatch, conn->lender);
    free(conn);
}

void origin_member_changed(struct pc *pc, const struct member *member)
{
    struct lender_conn *conn = NULL;
    for (size_t i = 0; i < pc->dispatch.lenders.count; i++)
        if (node_id_equal(&conn_at(pc, i)->member.id, &member->id))
            conn = conn_at(pc, i);
    if (member->state > MEMBER_SUSPECT) {
        if (conn)
            remove_conn(conn);
        return;
    }
    if (!conn) {
        conn = mem_new(sizeof *conn);
        conn->origin = pc;
        conn->lender = dispatch_add_lender(&pc->dispatch, conn);
    }
    conn->member = *member;
    conn->lender->slots = member->status.slots;
    conn->lender->is_in_use = member->status.owner_present;
}

static void withdraw(struct pc *pc, struct task *task)
{
    if (task->job)
        dispatch_remove_job(&pc->dispatch, task->job);
    task->job = NULL;
}

static void fall_back(struct pc *pc, struct task *task)
{
    withdraw(pc, task);
    task->is_local = true;
    task->local_until = pc->world->network->now + task->cost_ms;
}

void origin_stop(struct pc *pc)
{
    for (struct task *task = pc->tasks; task < pc->tasks + TASKS; task++)
        if (task->job)
            fall_back(pc, task);
    while (pc->dispatch.lenders.count)
        remove_conn(conn_at(pc, 0));
    dispatch_finish(&pc->dispatch);
    pc->dispatch = (struct dispatch){0};
}

void origin_finish_local_tasks(struct pc *pc)
{
    for (struct task *task = pc->tasks; task < pc->tasks + TASKS; task++) {
        if (task->is_local && pc->world->network->now >= task->local_until) {
            task->is_local = false;
            task->applied++;
            pc->world->counts->local++;
        }
    }
}

static void on_steal(struct lender_conn *conn, bool ahead)
{
    struct pc *pc = conn->origin;
    struct dispatch_lease *lease = dispatch_steal(&pc->dispatch, pc_now(pc), conn->lender, ahead);
    struct note answer = {NOTE_NONE, .value = ahead};
    if (lease) {
        REQUIRE(pc->world, pc_now(pc) >= conn->lender->backoff_until);
        pc->world->counts->races += lease->job->leases[1] != NULL;
        answer = (struct note){NOTE_TASK, .lease = lease->id, .task = lease->job->owner};
    }
    end_send(&conn->connection->at_origin, answer);
}

static void on_ended(struct pc *pc, struct dispatch_lease *lease, enum lease_ending ending)
{
    struct task *task = lease->job->owner;
    bool may_rerun = dispatch_end_lease(&pc->dispatch, pc_now(pc), lease, ending);
    pc->world->counts->reruns += ending != LEASE_FINISHED;
    if (ending == LEASE_FINISHED) {
        task->applied++;
        pc->world->counts->remote++;
        withdraw(pc, task);
    } else if (!may_rerun) {
        fall_back(pc, task);
    }
}

static void on_note(struct lender_conn *conn, const struct note *note)
{
    struct pc *pc = conn->origin;
    struct dispatch_lease *lease = dispatch_find_lease(conn->lender, note->lease);
    REQUIRE(pc->world, !lease || lease->job->owner == note->task);
    if (note->type == NOTE_CLOSE) {
        disconnect(conn, is_needed(conn));
        return;
    }
    conn->owes_answer = false;
    if (note->type == NOTE_STEAL)
        on_steal(conn, note->value);
    else if (!lease)
        pc->world->counts->late_results += note->type == NOTE_ENDED;
    else if (note->type == NOTE_STARTED)
        dispatch_lease_started(lease, pc_now(pc));
    else if (note->type == NOTE_PROGRESS)
        dispatch_lease_progress(lease, pc_now(pc), (uint32_t)note->value);
    else if (note->type == NOTE_ENDED)
        on_ended(pc, lease, (enum lease_ending)note->value);
}

static void tick(struct pc *pc)
{
    uint64_t now = pc_now(pc);
    bool was_stalled = now - pc->ticked_at > PEER_LEASE_MS / 2;
    pc->ticked_at = now;
    if (was_stalled)
        pc->dispatch.lent_at = now;
    for (size_t i = 0; i < pc->dispatch.lenders.count; i++) {
        struct lender_conn *conn = conn_at(pc, i);
        if (was_stalled)
            conn->expecting_since = now;
        if (!is_needed(conn))
            continue;
        struct end *end = &conn->connection->at_origin;
        if (now - MAX_OF(end->heard_at, conn->expecting_since) > PEER_LEASE_MS) {
            pc->world->counts->silences++;
            disconnect(conn, true);
        } else if (now % (PEER_ORIGIN_SILENCE_MS / 4) < DISPATCH_TICK_MS) {
            end_send(end, (struct note){.type = NOTE_BEAT});
        }
    }
    dispatch_tick(&pc->dispatch);
}

static void fill_local(struct pc *pc)
{
    enum reason_code reason;
    uint32_t local_count = 0;
    for (const struct task *task = pc->tasks; task < pc->tasks + TASKS; task++)
        local_count += task->is_local;
    for (; local_count < MAX_OF(pc->cores, 2); local_count++) {
        uint32_t taken = local_count + dispatch_own_cores_needed(&pc->dispatch, pc_now(pc));
        struct job *job =
            dispatch_pick_for_local(&pc->dispatch, pc_now(pc), taken < pc->cores, &reason);
        if (!job)
            return;
        fall_back(pc, job->owner);
    }
}

void origin_step(struct pc *pc)
{
    struct note note;
    if (pc_now(pc) >= pc->ticked_at + DISPATCH_TICK_MS)
        tick(pc);
    for (struct task *task = pc->tasks; task < pc->tasks + TASKS; task++) {
        if (task->is_submitted || pc->world->network->now < task->submit_at)
            continue;
        task->is_submitted = true;
        task->job = dispatch_add_job(&pc->dispatch, pc_now(pc), task, task->expected_ms, false);
    }
    for (size_t i = 0; i < pc->dispatch.lenders.count; i++) {
        struct lender_conn *conn = conn_at(pc, i);
        while (conn->connection && end_receive(&conn->connection->at_origin, &note))
            on_note(conn, &note);
    }
    fill_local(pc);
    dispatch_wake(&pc->dispatch, pc_now(pc));
}
