#include "node/lender/origin_conn.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/frame.h"
#include "base/log.h"
#include "node/io/chunk.h"
#include "node/io/tcp.h"
#include "node/lender/cas_expiry.h"
#include "node/lender/download.h"
#include "node/lender/lease.h"
#include "node/lender/relay.h"
#include "node/lender/sandbox_pool.h"
#include "node/remote_cache/remote_cache.h"
#include "node/stats/stats_server.h"
#include "toolchain/sandbox/protocol.h"

void origin_conn_close(struct origin_conn *conn)
{
    struct lender *lender = conn->lender;
    for (size_t i = lender->leases.count; i--;)
        if (lender->leases.items[i]->conn == conn)
            lease_drop(lender->leases.items[i]);
    for (size_t i = lender->sandboxes.count; i--;)
        if (lender->sandboxes.items[i]->conn == conn)
            sandbox_pool_retire(lender->sandboxes.items[i]);
    for (size_t i = lender->conns.count; i--;)
        if (lender->conns.items[i] == conn)
            VEC_SWAP_REMOVE(lender->conns, i);
    download_abandon_all(conn);
    if (conn->channel)
        channel_close(conn->channel);
    if (conn->is_origin)
        cas_expiry_leave(conn);
    buf_free(&conn->fact_log);
    sodium_memzero(&conn->cas_scope, sizeof conn->cas_scope);
    free(conn);
}

static int on_facts(struct origin_conn *conn, const wire_value *message, struct err *err)
{
    struct span sealed = wire_bytes(message, "facts");
    size_t total = 0;
    for (size_t i = 0; i < conn->lender->conns.count; i++)
        total += conn->lender->conns.items[i]->fact_log.size;
    /* The more that is held in all, the less any one origin may hold. */
    if (conn->fact_log.size + sealed.size > LIMIT_FACT_LOG >>
        MIN_OF(total / (LIMIT_FACT_LOG / 2), 8))
        return err_set(err, "it has described too many files on one connection");
    struct buf entry = {0};
    struct wire_out out = wire_begin_message(&entry, SUPERVISOR_FACTS);
    wire_put_bytes(&out, "facts", sealed);
    frame_append(&conn->fact_log, buf_span(&entry));
    buf_free(&entry);
    bool has_use = conn->source.held || conn->source.asked;
    return has_use ? download_prefetch(conn, sealed, err) : 0;
}

/* Its results and the names of its files are as private as the files. */
static void become_origin(struct origin_conn *conn)
{
    conn->is_origin = true;
    conn->fact_log.stays_in_memory = true;
    channel_keep_in_memory(conn->channel);
    cas_expiry_resume(conn);
}

static int obey(struct origin_conn *conn, const wire_value *message, struct err *err)
{
    if (!conn->is_origin)
        become_origin(conn);
    struct lease *lease = lease_find(conn, wire_uint(message, "lease"));
    switch (wire_type(message)) {
    case PEER_WAKE:
        steal_woken(&conn->source, wire_uint(message, "speculative"));
        send_brief(conn->channel, PEER_BEAT, NULL, 0);
        return 0;
    case PEER_NONE:
        steal_refused(&conn->source, wire_uint(message, "ahead"));
        return 0;
    case PEER_TASK:
        lease_take(conn, message);
        return 0;
    case PEER_FACTS:
        return on_facts(conn, message, err);
    case CHUNK:
        return download_receive(conn, message, err);
    case PEER_BUNDLE:
        return download_receive_bundle(conn, message, err);
    case PEER_REFER:
        return download_follow_referral(conn, message, err);
    case PEER_ANSWER:
        if (lease && lease->sandbox && lease->sandbox->awaits_origin)
            sandbox_pool_answer(lease->sandbox, NULL);
        return 0;
    case PEER_AWAITED:
        if (lease)
            lease_promote(lease);
        return 0;
    case PEER_STREAM:
        if (lease && lease->sandbox && lease->sandbox->group)
            sandbox_pool_pass_stream(lease->sandbox, wire_bytes(message, "stream"));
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

/* For a connection that turns out not to be an origin's. */
static struct channel *take_channel(struct origin_conn *conn)
{
    struct channel *channel = conn->channel;
    conn->channel = NULL;
    origin_conn_close(conn);
    return channel;
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct origin_conn *conn = context;
    struct lender *lender = conn->lender;
    struct err err;
    if (wire_type(message) == PEER_MEMBERS && !conn->source.held) {
        lender->options.wants_roster(lender->options.context, take_channel(conn), message);
    } else if (wire_type(message) == PEER_REKEY_ASK && !conn->source.held) {
        lender->options.wants_rekey(lender->options.context, take_channel(conn));
    } else if (wire_type(message) == PEER_RELAY && !conn->source.held) {
        relay_serve(lender, take_channel(conn), message);
    } else if (stats_server_recognises(message) && !conn->source.held) {
        lender->options.inquires(lender->options.context, take_channel(conn), message);
    } else if (remote_cache_recognises(message) && !conn->source.held) {
        remote_cache_serve(lender->options.remote_cache, take_channel(conn), message);
    } else if (obey(conn, message, &err)) {
        log_info("dropped %s: %s", channel_peer(conn->channel)->name, err.text);
        origin_conn_close(conn);
    }
    lender_advance(lender);
}

static bool has_room_for(const struct lender *lender, const struct channel_peer *guest)
{
    size_t guests = 0, alike = 0;
    for (size_t i = 0; i < lender->conns.count; i++) {
        const struct channel_peer *peer = channel_peer(lender->conns.items[i]->channel);
        guests += peer->is_guest;
        alike += peer->is_guest && !strcmp(peer->guest, guest->guest) &&
                 !memcmp(peer->address.ip, guest->address.ip, sizeof peer->address.ip);
    }
    return guests <= LIMIT_GUEST_CONNECTIONS && alike <= LIMIT_CONNECTIONS_PER_GUEST;
}

static void on_opened(void *context)
{
    struct origin_conn *conn = context;
    const struct channel_peer *peer = channel_peer(conn->channel);
    conn->stranger_number = 0;
    if (peer->is_guest && !has_room_for(conn->lender, peer)) {
        log_debug("refused the guest %s: guests have too many connections", peer->guest);
        origin_conn_close(conn);
        return;
    }
    conn->is_own = node_id_equal(&peer->id, &conn->lender->options.credentials->identity->id);
    conn->source.is_local = conn->is_own || (conn->source.is_local && peer->is_guest);
    cas_scope_start(&conn->cas_scope, conn->lender->cas_dir, &peer->id);
}

static void on_closed(void *context, const char *why)
{
    struct origin_conn *conn = context;
    struct lender *lender = conn->lender;
    log_debug("an origin's connection ended: %s", why);
    conn->channel = NULL;
    origin_conn_close(conn);
    lender_advance(lender);
}

static bool comes_from_this_pc(int socket_fd)
{
    struct sockaddr_storage name = {0};
    struct address own, peer = tcp_peer_address(socket_fd);
    return !getsockname(socket_fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) &&
           address_from_socket(&own, (struct sockaddr *)&name) &&
           !memcmp(own.ip, peer.ip, sizeof own.ip);
}

static struct origin_conn *older(struct origin_conn *a, struct origin_conn *b)
{
    return a && a->stranger_number < b->stranger_number ? a : b;
}

/* Anybody can connect and then say nothing. Were newcomers refused, that would shut members out. So
 * the oldest handshake gives way: one from the same address, if that has more than its share. */
static void make_way(struct lender *lender, const struct address *from)
{
    struct origin_conn *oldest = NULL, *oldest_alike = NULL;
    size_t strangers = 0, alike = 0;
    for (size_t i = 0; i < lender->conns.count; i++) {
        struct origin_conn *other = lender->conns.items[i];
        if (!other->stranger_number)
            continue;
        strangers++;
        oldest = older(oldest, other);
        if (!memcmp(channel_peer(other->channel)->address.ip, from->ip, sizeof from->ip)) {
            alike++;
            oldest_alike = older(oldest_alike, other);
        }
    }
    if (oldest && (strangers >= LIMIT_HANDSHAKES || lender->conns.count >= LIMIT_CONNECTIONS))
        origin_conn_close(alike >= LIMIT_HANDSHAKES / 8 ? oldest_alike : oldest);
}

void origin_conn_accept(struct lender *lender, int socket_fd)
{
    static const struct channel_callbacks callbacks = {
        .opened = on_opened, .received = on_message, .closed = on_closed};
    struct address from = tcp_peer_address(socket_fd);
    make_way(lender, &from);
    if (lender->conns.count >= LIMIT_CONNECTIONS) {
        log_debug("refused a connection: there are %d already", LIMIT_CONNECTIONS);
        close(socket_fd);
        return;
    }
    struct origin_conn *conn = mem_new(sizeof *conn);
    conn->stranger_number = ++lender->accepted_count;
    conn->lender = lender;
    conn->source.is_local = comes_from_this_pc(socket_fd);
    tcp_limit_silence(socket_fd);
    conn->channel = channel_accept(lender->loop, socket_fd, lender->options.credentials);
    channel_listen(conn->channel, &callbacks, conn);
    VEC_PUSH(lender->conns, conn);
}

void origin_conn_tick(struct origin_conn *conn)
{
    if (!conn->source.held)
        return;
    if (uv_now(conn->lender->loop) - channel_last_heard(conn->channel) > PEER_ORIGIN_SILENCE_MS) {
        log_info("dropped %s: it has fallen silent", channel_peer(conn->channel)->name);
        origin_conn_close(conn);
    } else {
        send_brief(conn->channel, PEER_BEAT, NULL, 0);
    }
}
