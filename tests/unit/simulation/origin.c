/* Drives the dispatcher as node/origin/ does. */
#include <stdlib.h>

#include "node/proto/peer.h"
#include "tests/unit/simulation/world.h"

static void wake(void *owner)
{
    struct loan *loan = owner;
    if (!loan->connection)
        loan->connection = connection_open(loan->origin, &loan->member);
    if (!loan->owes_answer && !loan->lender->leases.count)
        loan->expecting_since = pc_now(loan->origin);
    loan->owes_answer = true;
    end_send(&loan->connection->at_origin, (struct note){.type = NOTE_WAKE});
}

static void cancel(void *owner, uint64_t lease)
{
    struct loan *loan = owner;
    loan->origin->world->tally->cancelled++;
    if (loan->connection->at_origin.is_open)
        end_send(&loan->connection->at_origin, (struct note){NOTE_CANCEL, .lease = lease});
}

void origin_start(struct pc *pc)
{
    dispatch_start(&pc->dispatch, &(struct dispatch_callbacks){wake, cancel});
    pc->ticked_at = pc_now(pc);
}

static struct loan *loan_at(const struct pc *pc, size_t index)
{
    return pc->dispatch.lenders.items[index]->owner;
}

static void disconnect(struct loan *loan, bool has_failed)
{
    dispatch_disconnect(&loan->origin->dispatch, pc_now(loan->origin), loan->lender, has_failed);
    if (loan->connection && loan->connection->at_origin.is_open)
        end_close(&loan->connection->at_origin);
    loan->connection = NULL;
    loan->owes_answer = false;
}

static bool is_needed(const struct loan *loan)
{
    return loan->connection && (loan->owes_answer || loan->lender->leases.count);
}

static void remove_loan(struct loan *loan)
{
    disconnect(loan, false);
    dispatch_remove_lender(&loan->origin->dispatch, loan->lender);
    free(loan);
}

void origin_member_changed(struct pc *pc, const struct member *member)
{
    struct loan *loan = NULL;
    for (size_t i = 0; i < pc->dispatch.lenders.count; i++)
        if (node_id_equal(&loan_at(pc, i)->member.id, &member->id))
            loan = loan_at(pc, i);
    if (member->state > MEMBER_SUSPECT) {
        if (loan)
            remove_loan(loan);
        return;
    }
    if (!loan) {
        loan = mem_new(sizeof *loan);
        loan->origin = pc;
        loan->lender = dispatch_add_lender(&pc->dispatch, loan);
    }
    loan->member = *member;
    loan->lender->slots = member->vitals.slots;
    loan->lender->is_in_use = member->vitals.owner_present;
}

static void withdraw(struct pc *pc, struct task *task)
{
    if (task->job)
        dispatch_remove_job(&pc->dispatch, task->job);
    task->job = NULL;
}

static void send_home(struct pc *pc, struct task *task)
{
    withdraw(pc, task);
    task->is_at_home = true;
    task->home_until = pc->world->network->now + task->cost_ms;
}

void origin_stop(struct pc *pc)
{
    for (struct task *task = pc->tasks; task < pc->tasks + TASKS; task++)
        if (task->job)
            send_home(pc, task);
    while (pc->dispatch.lenders.count)
        remove_loan(loan_at(pc, 0));
    dispatch_finish(&pc->dispatch);
    pc->dispatch = (struct dispatch){0};
}

void origin_finish_home_tasks(struct pc *pc)
{
    for (struct task *task = pc->tasks; task < pc->tasks + TASKS; task++) {
        if (task->is_at_home && pc->world->network->now >= task->home_until) {
            task->is_at_home = false;
            task->applied++;
            pc->world->tally->home++;
        }
    }
}

static void on_steal(struct loan *loan, bool ahead)
{
    struct pc *pc = loan->origin;
    struct lease *lease = dispatch_steal(&pc->dispatch, pc_now(pc), loan->lender, ahead);
    struct note answer = {NOTE_NONE, .value = ahead};
    if (lease) {
        REQUIRE(pc->world, pc_now(pc) >= loan->lender->shunned_until);
        pc->world->tally->races += lease->job->leases[1] != NULL;
        answer = (struct note){NOTE_TASK, .lease = lease->id, .task = lease->job->owner};
    }
    end_send(&loan->connection->at_origin, answer);
}

static void on_ended(struct pc *pc, struct lease *lease, enum lease_ending ending)
{
    struct task *task = lease->job->owner;
    bool may_rerun = dispatch_end_lease(&pc->dispatch, pc_now(pc), lease, ending);
    pc->world->tally->reruns += ending != LEASE_FINISHED;
    if (ending == LEASE_FINISHED) {
        task->applied++;
        pc->world->tally->remote++;
        withdraw(pc, task);
    } else if (!may_rerun) {
        send_home(pc, task);
    }
}

static void on_note(struct loan *loan, const struct note *note)
{
    struct pc *pc = loan->origin;
    struct lease *lease = dispatch_find_lease(loan->lender, note->lease);
    REQUIRE(pc->world, !lease || lease->job->owner == note->task);
    if (note->type == NOTE_CLOSE) {
        disconnect(loan, is_needed(loan));
        return;
    }
    loan->owes_answer = false;
    if (note->type == NOTE_STEAL)
        on_steal(loan, note->value);
    else if (!lease)
        pc->world->tally->late_results += note->type == NOTE_ENDED;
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
        struct loan *loan = loan_at(pc, i);
        if (was_stalled)
            loan->expecting_since = now;
        if (!is_needed(loan))
            continue;
        struct end *end = &loan->connection->at_origin;
        if (now - MAX_OF(end->heard_at, loan->expecting_since) > PEER_LEASE_MS) {
            pc->world->tally->silences++;
            disconnect(loan, true);
        } else if (now % (PEER_ORIGIN_SILENCE_MS / 4) < DISPATCH_TICK_MS) {
            end_send(end, (struct note){.type = NOTE_BEAT});
        }
    }
    dispatch_tick(&pc->dispatch);
}

static void fill_home(struct pc *pc)
{
    enum reason_code reason;
    uint32_t at_home = 0;
    for (const struct task *task = pc->tasks; task < pc->tasks + TASKS; task++)
        at_home += task->is_at_home;
    for (; at_home < MAX_OF(pc->cores, 2); at_home++) {
        uint32_t taken = at_home + dispatch_own_cores_needed(&pc->dispatch, pc_now(pc));
        struct job *job =
            dispatch_pick_for_home(&pc->dispatch, pc_now(pc), taken < pc->cores, &reason);
        if (!job)
            return;
        send_home(pc, job->owner);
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
        struct loan *loan = loan_at(pc, i);
        while (loan->connection && end_receive(&loan->connection->at_origin, &note))
            on_note(loan, &note);
    }
    fill_home(pc);
    dispatch_wake(&pc->dispatch, pc_now(pc));
}
