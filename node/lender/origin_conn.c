/* The lender's conversation with one origin. */
#include <stdlib.h>

#include "base/frame.h"
#include "base/log.h"
#include "node/lender/state.h"

void origin_conn_close(struct origin_conn *conn)
{
    struct lender *lender = conn->lender;
    for (size_t i = lender->leases.count; i--;)
        if (lender->leases.items[i]->conn == conn)
            lease_drop(lender->leases.items[i]);
    for (size_t i = lender->sandboxes.count; i--;)
        if (lender->sandboxes.items[i]->conn == conn)
            sandbox_pool_retire(lender->sandboxes.items[i]);
    VEC_REMOVE(lender->conns, conn);
    download_abandon_all(conn);
    channel_close(conn->channel);
    cas_expiry_leave(conn);
    buf_free(&conn->fact_log);
    sodium_memzero(&conn->cas_scope, sizeof conn->cas_scope);
    free(conn);
}

static int on_facts(struct origin_conn *conn, const wire_value *message, struct err *err)
{
    struct span facts = WIRE_READ(peer_facts, message).facts;
    size_t total = 0;
    for (size_t i = 0; i < conn->lender->conns.count; i++)
        total += conn->lender->conns.items[i]->fact_log.size;
    /* The more that is held in all, the less any one origin may hold. */
    size_t max = LIMIT_FACT_LOG >> MIN_OF(total / (LIMIT_FACT_LOG / 2), 8);
    if (conn->fact_log.size + facts.size > max)
        return err_set(err, "it has described too many files on one connection");
    struct buf entry = {0};
    WIRE_BEGIN(&entry, supervisor_facts, .facts = facts);
    frame_append(&conn->fact_log, buf_span(&entry));
    buf_free(&entry);
    bool has_use = conn->source.held || conn->source.asked;
    return has_use ? download_prefetch(conn, facts, err) : 0;
}

static int handle(struct origin_conn *conn, const wire_value *message, struct err *err)
{
    struct lease *lease = lease_find(conn, WIRE_READ(peer_lease, message).lease);
    switch (wire_type(message)) {
    case PEER_WAKE:
        steal_woken(&conn->source, WIRE_READ(peer_wake, message).speculative);
        send_empty(conn->channel, PEER_BEAT);
        return 0;
    case PEER_NONE:
        steal_refused(&conn->source, WIRE_READ(peer_none, message).ahead);
        return 0;
    case PEER_TASK:
        lease_take(conn, message);
        return 0;
    case PEER_FACTS:
        return on_facts(conn, message, err);
    case CHUNK:
        return download_receive(conn, &WIRE_READ(chunk, message), err);
    case PEER_BUNDLE:
        return download_receive_bundle(conn, message, err);
    case PEER_REFER:
        return download_follow_referral(conn, message, err);
    case PEER_ANSWER:
        if (lease && lease->sandbox && lease->sandbox->awaits_origin)
            sandbox_pool_answer(lease->sandbox, NULL);
        return 0;
    case PEER_AWAITED:
        if (lease) {
            conn->source.held_speculative -= lease->is_speculative;
            lease->is_speculative = false;
        }
        return 0;
    case PEER_STREAM:
        if (lease && lease->sandbox && lease->sandbox->group)
            SEND(lease->sandbox->channel, supervisor_stream,
                 .stream = WIRE_READ(peer_stream, message).stream);
        else if (lease)
            lease_decline(lease, "it was sent a signal before it had started");
        return 0;
    case PEER_CANCEL:
        if (lease)
            lease_drop(lease);
        return 0;
    default:
        return 0;
    }
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct origin_conn *conn = context;
    struct lender *lender = conn->lender;
    struct err err;
    if (handle(conn, message, &err)) {
        log_info("dropped %s: %s", channel_peer(conn->channel)->name, err.text);
        origin_conn_close(conn);
    }
    lender_advance(lender);
}

static void on_closed(void *context, const char *why)
{
    struct origin_conn *conn = context;
    struct lender *lender = conn->lender;
    log_debug("an origin's connection ended: %s", why);
    origin_conn_close(conn);
    lender_advance(lender);
}

void origin_conn_serve(void *context, struct channel *channel, const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.received = on_message, .closed = on_closed};
    const struct channel_peer *peer = channel_peer(channel);
    struct lender *lender = context;
    struct origin_conn *conn = mem_new(sizeof *conn);
    *conn = (struct origin_conn){.lender = lender, .channel = channel};
    conn->is_own = node_id_equal(&peer->id, &lender->options.credentials->identity->id);
    conn->source.is_local = conn->is_own || (peer->is_on_this_pc && peer->is_guest);
    /* Its results and the names of its files are as private as the files. */
    conn->fact_log.stays_in_memory = true;
    channel_keep_in_memory(channel);
    cas_scope_start(&conn->cas_scope, lender->cas_dir, &peer->id);
    cas_expiry_resume(conn);
    VEC_PUSH(lender->conns, conn);
    channel_listen(channel, &callbacks, conn);
    on_message(conn, message, (struct span){0});
}

void origin_conn_tick(struct origin_conn *conn)
{
    if (!conn->source.held)
        return;
    if (uv_now(conn->lender->loop) - channel_last_heard(conn->channel) > PEER_ORIGIN_SILENCE_MS) {
        log_info("dropped %s: it has fallen silent", channel_peer(conn->channel)->name);
        origin_conn_close(conn);
    } else {
        send_empty(conn->channel, PEER_BEAT);
    }
}
