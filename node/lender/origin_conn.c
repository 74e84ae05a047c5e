#include "node/lender/origin_conn.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/frame.h"
#include "base/log.h"
#include "node/remote_cache/remote_cache.h"
#include "node/stats/stats_server.h"
#include "node/lender/download.h"
#include "node/lender/lease.h"
#include "node/lender/relay.h"
#include "node/lender/cas_expiry.h"
#include "node/lender/sandbox_pool.h"
#include "node/io/tcp.h"
#include "node/io/send.h"
#include "toolchain/sandbox/protocol.h"

void borrower_close(struct borrower *borrower)
{
    struct lending *lending = borrower->lending;
    for (size_t i = lending->holds.count; i--;)
        if (lending->holds.items[i]->borrower == borrower)
            hold_drop(lending->holds.items[i]);
    for (size_t i = lending->workers.count; i--;)
        if (lending->workers.items[i]->borrower == borrower)
            worker_retire(lending->workers.items[i]);
    for (size_t i = lending->borrowers.count; i--;)
        if (lending->borrowers.items[i] == borrower)
            VEC_SWAP_REMOVE(lending->borrowers, i);
    download_abandon_all(borrower);
    if (borrower->channel)
        channel_close(borrower->channel);
    if (borrower->is_origin)
        shelves_leave(borrower);
    buf_free(&borrower->fact_log);
    sodium_memzero(&borrower->shelf, sizeof borrower->shelf);
    free(borrower);
}

static int on_facts(struct borrower *borrower, const wire_value *message, struct err *err)
{
    struct span sealed = wire_bytes(message, "facts");
    size_t total = 0;
    for (size_t i = 0; i < borrower->lending->borrowers.count; i++)
        total += borrower->lending->borrowers.items[i]->fact_log.size;
    /* The more that is held in all, the less any one origin may hold. */
    if (borrower->fact_log.size + sealed.size > LIMIT_FACT_LOG >>
        MIN_OF(total / (LIMIT_FACT_LOG / 2), 8))
        return err_set(err, "it has described too many files on one connection");
    struct buf entry = {0};
    struct wire_out out = wire_begin_message(&entry, SUPERVISOR_FACTS);
    wire_put_bytes(&out, "facts", sealed);
    frame_append(&borrower->fact_log, buf_span(&entry));
    buf_free(&entry);
    bool has_use = borrower->source.held || borrower->source.asked;
    return has_use ? download_foreseen(borrower, sealed, err) : 0;
}

/* Its results and the names of its files are as private as the files. */
static void become_origin(struct borrower *borrower)
{
    borrower->is_origin = true;
    borrower->fact_log.stays_in_memory = true;
    channel_keep_in_memory(borrower->channel);
    shelves_resume(borrower);
}

static int obey(struct borrower *borrower, const wire_value *message, struct err *err)
{
    if (!borrower->is_origin)
        become_origin(borrower);
    struct hold *hold = hold_find(borrower, wire_uint(message, "lease"));
    switch (wire_type(message)) {
    case PEER_WAKE:
        steal_woken(&borrower->source, wire_uint(message, "speculative"));
        send_brief(borrower->channel, PEER_BEAT, NULL, 0);
        return 0;
    case PEER_NONE:
        steal_refused(&borrower->source, wire_uint(message, "ahead"));
        return 0;
    case PEER_TASK:
        hold_take(borrower, message);
        return 0;
    case PEER_FACTS:
        return on_facts(borrower, message, err);
    case PEER_CHUNK:
        return download_receive(borrower, message, err);
    case PEER_BUNDLE:
        return download_receive_bundle(borrower, message, err);
    case PEER_REFER:
        return download_follow_referral(borrower, message, err);
    case PEER_ANSWER:
        if (hold && hold->worker && hold->worker->awaits_origin)
            worker_answer(hold->worker, NULL);
        return 0;
    case PEER_AWAITED:
        if (hold)
            hold_promote(hold);
        return 0;
    case PEER_STREAM:
        if (hold && hold->worker && hold->worker->group)
            worker_pass_stream(hold->worker, wire_bytes(message, "stream"));
        else if (hold)
            hold_send_home(hold, "it was sent a signal before it had started");
        return 0;
    case PEER_CANCEL:
        if (hold)
            hold_drop(hold);
        return 0;
    default:
        return 0;
    }
}

/* For a connection that turns out not to be an origin's. */
static struct channel *take_channel(struct borrower *borrower)
{
    struct channel *channel = borrower->channel;
    borrower->channel = NULL;
    borrower_close(borrower);
    return channel;
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct borrower *borrower = context;
    struct lending *lending = borrower->lending;
    struct err err;
    if (wire_type(message) == PEER_ROSTER && !borrower->source.held) {
        lending->options.wants_roster(lending->options.context, take_channel(borrower), message);
    } else if (wire_type(message) == PEER_REKEY_ASK && !borrower->source.held) {
        lending->options.wants_rekey(lending->options.context, take_channel(borrower));
    } else if (wire_type(message) == PEER_RELAY && !borrower->source.held) {
        relay_serve(lending, take_channel(borrower), message);
    } else if (informant_recognises(message) && !borrower->source.held) {
        lending->options.inquires(lending->options.context, take_channel(borrower), message);
    } else if (exchange_recognises(message) && !borrower->source.held) {
        exchange_serve(lending->options.exchange, take_channel(borrower), message);
    } else if (obey(borrower, message, &err)) {
        log_info("dropped %s: %s", channel_peer(borrower->channel)->name, err.text);
        borrower_close(borrower);
    }
    lending_advance(lending);
}

static bool has_room_for(const struct lending *lending, const struct channel_peer *guest)
{
    size_t guests = 0, alike = 0;
    for (size_t i = 0; i < lending->borrowers.count; i++) {
        const struct channel_peer *peer = channel_peer(lending->borrowers.items[i]->channel);
        guests += peer->is_guest;
        alike += peer->is_guest && !strcmp(peer->guest, guest->guest) &&
                 !memcmp(peer->address.ip, guest->address.ip, sizeof peer->address.ip);
    }
    return guests <= LIMIT_GUEST_CONNECTIONS && alike <= LIMIT_CONNECTIONS_PER_GUEST;
}

static void on_opened(void *context)
{
    struct borrower *borrower = context;
    const struct channel_peer *peer = channel_peer(borrower->channel);
    borrower->stranger_number = 0;
    if (peer->is_guest && !has_room_for(borrower->lending, peer)) {
        log_debug("refused the guest %s: guests have too many connections", peer->guest);
        borrower_close(borrower);
        return;
    }
    borrower->is_own =
        node_id_equal(&peer->id, &borrower->lending->options.credentials->identity->id);
    borrower->source.is_local = borrower->is_own || (borrower->source.is_local && peer->is_guest);
    shelf_start(&borrower->shelf, borrower->lending->store, &peer->id);
}

static void on_closed(void *context, const char *why)
{
    struct borrower *borrower = context;
    struct lending *lending = borrower->lending;
    log_debug("an origin's connection ended: %s", why);
    borrower->channel = NULL;
    borrower_close(borrower);
    lending_advance(lending);
}

static bool comes_from_this_pc(int socket_fd)
{
    struct sockaddr_storage name = {0};
    struct address own, peer = tcp_peer_address(socket_fd);
    return !getsockname(socket_fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) &&
           address_from_socket(&own, (struct sockaddr *)&name) &&
           !memcmp(own.ip, peer.ip, sizeof own.ip);
}

static struct borrower *older(struct borrower *a, struct borrower *b)
{
    return a && a->stranger_number < b->stranger_number ? a : b;
}

/* Anybody can connect and then say nothing. Were newcomers refused, that would shut members out. So
 * the oldest handshake gives way: one from the same address, if that has more than its share. */
static void make_way(struct lending *lending, const struct address *from)
{
    struct borrower *oldest = NULL, *oldest_alike = NULL;
    size_t strangers = 0, alike = 0;
    for (size_t i = 0; i < lending->borrowers.count; i++) {
        struct borrower *other = lending->borrowers.items[i];
        if (!other->stranger_number)
            continue;
        strangers++;
        oldest = older(oldest, other);
        if (!memcmp(channel_peer(other->channel)->address.ip, from->ip, sizeof from->ip)) {
            alike++;
            oldest_alike = older(oldest_alike, other);
        }
    }
    if (oldest && (strangers >= LIMIT_HANDSHAKES || lending->borrowers.count >= LIMIT_CONNECTIONS))
        borrower_close(alike >= LIMIT_HANDSHAKES / 8 ? oldest_alike : oldest);
}

void borrower_accept(struct lending *lending, int socket_fd)
{
    static const struct channel_callbacks callbacks = {
        .opened = on_opened, .received = on_message, .closed = on_closed};
    struct address from = tcp_peer_address(socket_fd);
    make_way(lending, &from);
    if (lending->borrowers.count >= LIMIT_CONNECTIONS) {
        log_debug("refused a connection: there are %d already", LIMIT_CONNECTIONS);
        close(socket_fd);
        return;
    }
    struct borrower *borrower = mem_new(sizeof *borrower);
    borrower->stranger_number = ++lending->accepted_count;
    borrower->lending = lending;
    borrower->source.is_local = comes_from_this_pc(socket_fd);
    tcp_limit_silence(socket_fd);
    borrower->channel = channel_accept(lending->loop, socket_fd, lending->options.credentials);
    channel_listen(borrower->channel, &callbacks, borrower);
    VEC_PUSH(lending->borrowers, borrower);
}

void borrower_tick(struct borrower *borrower)
{
    if (!borrower->source.held)
        return;
    if (uv_now(borrower->lending->loop) - channel_last_heard(borrower->channel) >
        PEER_ORIGIN_SILENCE_MS) {
        log_info("dropped %s: it has fallen silent", channel_peer(borrower->channel)->name);
        borrower_close(borrower);
    } else {
        send_brief(borrower->channel, PEER_BEAT, NULL, 0);
    }
}
