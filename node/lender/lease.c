#include "node/lender/lease.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "node/io/chunk.h"
#include "node/lender/cache_publish.h"
#include "node/lender/sandbox_pool.h"
#include "node/proto/peer.h"
#include "node/proto/result_signature.h"
#include "node/stats/history.h"
#include "toolchain/sandbox/protocol.h"

static void send_ending(const struct lease *lease, enum run_ending ending, const char *reason)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_RESULT);
    wire_put_uint(&out, "lease", lease->id);
    wire_put_uint(&out, "ending", ending);
    wire_put_text(&out, "reason", reason);
    send_and_free(lease->conn->channel, &message);
}

static void send_return(const struct lease *lease, enum return_cause cause)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_RETURN);
    wire_put_uint(&out, "lease", lease->id);
    wire_put_uint(&out, "cause", cause);
    send_and_free(lease->conn->channel, &message);
}

/* A guest's name is the one in its ticket; a member is taken at its word. */
static void log_task(const struct lease *lease)
{
    const struct channel_peer *peer = channel_peer(lease->conn->channel);
    char address[ADDRESS_TEXT_SIZE];
    address_to_text(&peer->address, address);
    log_info("task from %s at %s (%s): %s", peer->is_guest ? peer->guest : lease->user, peer->name,
             address, lease->task.program);
}

/* Hands back other origins' speculative tasks, newest first, until there is a core for one more. */
static void preempt_for(const struct origin_conn *conn)
{
    struct lender *lender = conn->lender;
    for (size_t i = lender->leases.count; i-- && lender->leases.count >= lender_cores(lender);) {
        struct lease *lease = lender->leases.items[i];
        if (lease->is_speculative && lease->conn != conn)
            lease_return(lease, RETURN_FOR_OWNER);
    }
}

void lease_take(struct origin_conn *conn, const wire_value *message)
{
    struct lender *lender = conn->lender;
    bool is_speculative = wire_bool(message, "speculative");
    struct lease lease = {.conn = conn,
                          .id = wire_uint(message, "lease"),
                          .clock_is_fixed = wire_bool(message, "clock_is_fixed"),
                          .expected_mb =
                              MIN_OF(wire_u32(message, "expected_mb"), lender->total_mb)};
    struct err err;
    wire_text(message, "user", lease.user, sizeof lease.user);
    bool was_asked_for = steal_granted(&conn->source);
    conn->source.is_speculating = is_speculative;
    if (was_asked_for && !is_speculative)
        preempt_for(conn);
    if (!was_asked_for || lender->leases.count >= 2 * (size_t)lender->options.slots) {
        send_return(&lease, RETURN_FOR_CAPACITY);
    } else if (task_read(&lease.task, message, &err)) {
        send_ending(&lease, RUN_FAULT, err.text);
    } else {
        struct lease *kept = mem_new(sizeof *kept);
        *kept = lease;
        cache_params_read(&kept->params, message);
        struct span spec = wire_bytes(message, "mapping");
        buf_append(&kept->spec, spec.data, spec.size);
        VEC_PUSH(lender->leases, kept);
        /* The PC's own user comes first, with any work that a build may need. */
        kept->is_spot_check = conn->source.is_local && wire_bool(message, "spot_check");
        kept->is_speculative = is_speculative && (!conn->source.is_local || kept->is_spot_check);
        conn->source.held++;
        conn->source.held_speculative += kept->is_speculative;
        if (!conn->is_own)
            lender->options.lent(lender->options.context);
    }
}

void lease_promote(struct lease *lease)
{
    lease->conn->source.held_speculative -= lease->is_speculative;
    lease->is_speculative = false;
}

struct lease *lease_find(const struct origin_conn *conn, uint64_t id)
{
    for (size_t i = 0; i < conn->lender->leases.count; i++) {
        struct lease *lease = conn->lender->leases.items[i];
        if (lease->conn == conn && lease->id == id)
            return lease;
    }
    return NULL;
}

static bool is_slot_taken(const struct lender *lender, unsigned slot)
{
    for (size_t i = 0; i < lender->leases.count; i++)
        if (lender->leases.items[i]->sandbox && lender->leases.items[i]->slot == slot)
            return true;
    return false;
}

void lease_start(struct lease *lease)
{
    struct lender *lender = lease->conn->lender;
    struct err err;
    struct pooled_sandbox *sandbox = sandbox_pool_acquire(lease->conn, &err);
    if (!sandbox) {
        lease_fail(lease, err.text);
        return;
    }
    while (is_slot_taken(lender, lease->slot))
        lease->slot++;
    lease->sandbox = sandbox;
    lease->started_at = uv_now(lender->loop);
    lease->started_us = clock_us();
    lender->running++;
    if (lender->options.logs_tasks && !lease->conn->is_own)
        log_task(lease);
    sandbox_pool_run(sandbox, lease);
    send_brief(lease->conn->channel, PEER_STARTED, "lease", lease->id);
}

static void release(struct lease *lease)
{
    struct lender *lender = lease->conn->lender;
    struct lease **leases = lender->leases.items;
    size_t at = 0;
    while (leases[at] != lease)
        at++;
    memmove(leases + at, leases + at + 1, (--lender->leases.count - at) * sizeof(struct lease *));
    lease->conn->source.held--;
    lease->conn->source.held_speculative -= lease->is_speculative;
    if (lease->sandbox) {
        lease->sandbox->lease = NULL;
        lease->sandbox->idle_since = uv_now(lender->loop);
        lender->running--;
        uint32_t ms = (uint32_t)(uv_now(lender->loop) - lease->started_at);
        if (!lease->conn->is_own && !lease->is_spot_check)
            history_add(
                lender->options.history,
                (struct history_record){.kind = HISTORY_LENT, .ms = ms, .amount = lease->cpu_ms});
    }
    task_free(&lease->task);
    cache_params_free(&lease->params);
    buf_free(&lease->spec);
    free(lease);
}

void lease_drop(struct lease *lease)
{
    struct pooled_sandbox *sandbox = lease->sandbox;
    bool is_between_runs = lease->awaits_cache;
    release(lease);
    if (is_between_runs && sandbox->channel)
        sandbox_pool_answer(sandbox, "it is not needed");
    else if (sandbox)
        sandbox_pool_retire(sandbox);
}

void lease_return(struct lease *lease, enum return_cause cause)
{
    send_return(lease, cause);
    lease_drop(lease);
}

void lease_decline(struct lease *lease, const char *reason)
{
    send_ending(lease, RUN_LOCAL, reason);
    lease_drop(lease);
}

void lease_fail(struct lease *lease, const char *reason)
{
    log_info("a task from %s failed: %s", channel_peer(lease->conn->channel)->name, reason);
    send_ending(lease, RUN_FAULT, reason);
    lease_drop(lease);
}

void hold_finish(struct lease *lease, const wire_value *reply)
{
    struct channel *channel = lease->conn->channel;
    struct span result = wire_bytes(reply, "outcome");
    struct signed_result signed_result = {&lease->task, lease->id, wire_bytes(reply, "seen"),
                                          result};
    struct signature signature =
        attestation_sign(&signed_result, lease->conn->lender->options.credentials->identity);
    struct buf message = {0};
    bool is_large = result.size > LIMIT_CHUNK;
    /* All at once: the result is in memory either way, and its sandbox is wanted for the next task.
     */
    for (size_t sent = 0; is_large && sent < result.size;)
        sent = chunk_send(channel, lease->id, result, sent);
    struct wire_out out = wire_begin_message(&message, PEER_RESULT);
    wire_put_uint(&out, "lease", lease->id);
    wire_put_uint(&out, "ending", wire_uint(reply, "ending"));
    wire_put_bytes(&out, "reason", wire_bytes(reply, "reason"));
    wire_put_bool(&out, "read_clock", wire_bool(reply, "read_clock"));
    wire_put_bool(&out, "blind_writes", wire_bool(reply, "blind_writes"));
    wire_put_bytes(&out, "seen", wire_bytes(reply, "seen"));
    if (!is_large)
        wire_put_bytes(&out, "outcome", result);
    wire_put_uint(&out, "cpu_ms", wire_uint(reply, "cpu_ms"));
    wire_put_uint(&out, "peak_kb", wire_uint(reply, "peak_kb"));
    wire_put_bytes(&out, "signature", span_of(&signature, sizeof signature));
    wire_put_uint(&out, "wall_us", clock_us() - lease->started_us);
    wire_put_uint(&out, "fetch_us", lease->fetch_us);
    if (lease->spec.size) {
        wire_put_bool(&out, "unmapped", wire_bool(reply, "unmapped"));
        wire_put_bytes(&out, "proof", wire_bytes(reply, "proof"));
        wire_put_bytes(&out, "trace", wire_bytes(reply, "trace"));
    }
    if (lease->params.mode != CACHE_OFF) {
        wire_put_bool(&out, "published", cache_publish(lease, reply));
        cache_publish_pass_on(reply, &out);
    }
    send_and_free(channel, &message);
    release(lease);
}
