#include "node/lender/lease.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "node/proto/result_signature.h"
#include "node/stats/history.h"
#include "node/lender/cache_publish.h"
#include "node/lender/sandbox_pool.h"
#include "node/proto/peer.h"
#include "node/io/send.h"
#include "toolchain/sandbox/protocol.h"

static void send_ending(const struct hold *hold, enum run_ending ending, const char *reason)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_RESULT);
    wire_put_uint(&out, "lease", hold->lease);
    wire_put_uint(&out, "ending", ending);
    wire_put_text(&out, "reason", reason);
    send_and_free(hold->borrower->channel, &message);
}

static void send_return(const struct hold *hold, enum return_cause cause)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_RETURN);
    wire_put_uint(&out, "lease", hold->lease);
    wire_put_uint(&out, "cause", cause);
    send_and_free(hold->borrower->channel, &message);
}

/* A guest's name is the one in its ticket; a member is taken at its word. */
static void log_task(const struct hold *hold)
{
    const struct channel_peer *peer = channel_peer(hold->borrower->channel);
    char address[ADDRESS_TEXT_SIZE];
    address_to_text(&peer->address, address);
    log_info("task from %s at %s (%s): %s", peer->is_guest ? peer->guest : hold->user, peer->name,
             address, hold->task.program);
}

/* Hands back other origins' speculative tasks, newest first, until there is a core for one more. */
static void preempt_for(const struct borrower *borrower)
{
    struct lending *lending = borrower->lending;
    for (size_t i = lending->holds.count; i-- && lending->holds.count >= lending_cores(lending);) {
        struct hold *hold = lending->holds.items[i];
        if (hold->is_speculative && hold->borrower != borrower)
            hold_hand_back(hold, RETURN_FOR_OWNER);
    }
}

void hold_take(struct borrower *borrower, const wire_value *message)
{
    struct lending *lending = borrower->lending;
    bool is_speculative = wire_bool(message, "speculative");
    struct hold hold = {.borrower = borrower,
                        .lease = wire_uint(message, "lease"),
                        .clock_is_fixed = wire_bool(message, "clock_is_fixed"),
                        .expected_mb = MIN_OF(wire_u32(message, "expected_mb"), lending->total_mb)};
    struct err err;
    wire_text(message, "user", hold.user, sizeof hold.user);
    bool was_asked_for = steal_granted(&borrower->source);
    borrower->source.is_speculating = is_speculative;
    if (was_asked_for && !is_speculative)
        preempt_for(borrower);
    if (!was_asked_for || lending->holds.count >= 2 * (size_t)lending->options.slots) {
        send_return(&hold, RETURN_FOR_ROOM);
    } else if (task_read(&hold.task, message, &err)) {
        send_ending(&hold, RUN_FAULT, err.text);
    } else {
        struct hold *kept = mem_new(sizeof *kept);
        *kept = hold;
        terms_read(&kept->terms, message);
        struct span mapping = wire_bytes(message, "mapping");
        buf_append(&kept->mapping, mapping.data, mapping.size);
        VEC_PUSH(lending->holds, kept);
        /* The PC's own user comes first, with any work that a build may need. */
        kept->is_spot_check = borrower->source.is_local && wire_bool(message, "spot_check");
        kept->is_speculative =
            is_speculative && (!borrower->source.is_local || kept->is_spot_check);
        borrower->source.held++;
        borrower->source.held_speculative += kept->is_speculative;
        if (!borrower->is_own)
            lending->options.lent(lending->options.context);
    }
}

void hold_promote(struct hold *hold)
{
    hold->borrower->source.held_speculative -= hold->is_speculative;
    hold->is_speculative = false;
}

struct hold *hold_find(const struct borrower *borrower, uint64_t lease)
{
    for (size_t i = 0; i < borrower->lending->holds.count; i++) {
        struct hold *hold = borrower->lending->holds.items[i];
        if (hold->borrower == borrower && hold->lease == lease)
            return hold;
    }
    return NULL;
}

static bool is_slot_taken(const struct lending *lending, unsigned slot)
{
    for (size_t i = 0; i < lending->holds.count; i++)
        if (lending->holds.items[i]->worker && lending->holds.items[i]->slot == slot)
            return true;
    return false;
}

void hold_start(struct hold *hold)
{
    struct lending *lending = hold->borrower->lending;
    struct err err;
    struct worker *worker = worker_acquire(hold->borrower, &err);
    if (!worker) {
        hold_fail(hold, err.text);
        return;
    }
    while (is_slot_taken(lending, hold->slot))
        hold->slot++;
    hold->worker = worker;
    hold->started_at = uv_now(lending->loop);
    hold->started_us = clock_us();
    lending->running++;
    if (lending->options.logs_tasks && !hold->borrower->is_own)
        log_task(hold);
    worker_run(worker, hold);
    send_brief(hold->borrower->channel, PEER_STARTED, "lease", hold->lease);
}

static void release(struct hold *hold)
{
    struct lending *lending = hold->borrower->lending;
    struct hold **holds = lending->holds.items;
    size_t at = 0;
    while (holds[at] != hold)
        at++;
    memmove(holds + at, holds + at + 1, (--lending->holds.count - at) * sizeof(struct hold *));
    hold->borrower->source.held--;
    hold->borrower->source.held_speculative -= hold->is_speculative;
    if (hold->worker) {
        hold->worker->hold = NULL;
        hold->worker->idle_since = uv_now(lending->loop);
        lending->running--;
        uint32_t ms = (uint32_t)(uv_now(lending->loop) - hold->started_at);
        if (!hold->borrower->is_own && !hold->is_spot_check)
            history_add(lending->options.history,
                        (struct entry){.kind = ENTRY_LENT, .ms = ms, .amount = hold->cpu_ms});
    }
    task_free(&hold->task);
    terms_free(&hold->terms);
    buf_free(&hold->mapping);
    free(hold);
}

void hold_drop(struct hold *hold)
{
    struct worker *worker = hold->worker;
    bool is_between_runs = hold->is_sketched;
    release(hold);
    if (is_between_runs && worker->channel)
        worker_answer(worker, "it is not needed");
    else if (worker)
        worker_retire(worker);
}

void hold_hand_back(struct hold *hold, enum return_cause cause)
{
    send_return(hold, cause);
    hold_drop(hold);
}

void hold_send_home(struct hold *hold, const char *reason)
{
    send_ending(hold, RUN_UNFIT, reason);
    hold_drop(hold);
}

void hold_fail(struct hold *hold, const char *reason)
{
    log_info("a task from %s failed: %s", channel_peer(hold->borrower->channel)->name, reason);
    send_ending(hold, RUN_FAULT, reason);
    hold_drop(hold);
}

void hold_finish(struct hold *hold, const wire_value *result)
{
    struct channel *channel = hold->borrower->channel;
    struct span outcome = wire_bytes(result, "outcome");
    struct attestation attestation = {&hold->task, hold->lease, wire_bytes(result, "seen"),
                                      outcome};
    struct signature signature =
        attestation_sign(&attestation, hold->borrower->lending->options.credentials->identity);
    struct buf message = {0};
    for (; outcome.size > LIMIT_CHUNK; outcome.data += LIMIT_CHUNK, outcome.size -= LIMIT_CHUNK) {
        struct wire_out part = wire_begin_message(&message, PEER_PART);
        wire_put_uint(&part, "lease", hold->lease);
        wire_put_bytes(&part, "outcome", span_of(outcome.data, LIMIT_CHUNK));
        send_and_free(channel, &message);
    }
    struct wire_out out = wire_begin_message(&message, PEER_RESULT);
    wire_put_uint(&out, "lease", hold->lease);
    wire_put_uint(&out, "ending", wire_uint(result, "ending"));
    wire_put_bytes(&out, "reason", wire_bytes(result, "reason"));
    wire_put_bool(&out, "read_clock", wire_bool(result, "read_clock"));
    wire_put_bool(&out, "blind_writes", wire_bool(result, "blind_writes"));
    wire_put_bytes(&out, "seen", wire_bytes(result, "seen"));
    wire_put_bytes(&out, "outcome", outcome);
    wire_put_uint(&out, "cpu_ms", wire_uint(result, "cpu_ms"));
    wire_put_uint(&out, "peak_kb", wire_uint(result, "peak_kb"));
    wire_put_bytes(&out, "signature", span_of(&signature, sizeof signature));
    wire_put_uint(&out, "wall_us", clock_us() - hold->started_us);
    wire_put_uint(&out, "fetch_us", hold->fetch_us);
    if (hold->mapping.size) {
        wire_put_bool(&out, "unmapped", wire_bool(result, "unmapped"));
        wire_put_bytes(&out, "proof", wire_bytes(result, "proof"));
        wire_put_bytes(&out, "trace", wire_bytes(result, "trace"));
    }
    if (hold->terms.mode != CACHE_OFF) {
        wire_put_bool(&out, "published", filing_publish(hold, result));
        filing_pass_on(result, &out);
    }
    send_and_free(channel, &message);
    release(hold);
}
