#include "node/stats/stats_server.h"

#include <stdlib.h>
#include <string.h>

#include "node/control/status.h"
#include "node/io/send.h"
#include "node/stats/protocol.h"

#define SILENCE_MS 20000
#define MOST_QUESTIONS_PER_TICK 40

struct stats_watcher {
    struct stats_server *server;
    struct channel *channel;
    unsigned questions;
};

struct stats_server {
    uv_loop_t *loop;
    struct stats_server_sources sources;
    VEC(struct stats_watcher *) watchers;
    struct channel_traffic traffic, per_second;
    uint64_t ticked_at;
    unsigned totals_made; /* for watchers, since the last tick: each reads the whole history */
};

struct stats_server *stats_server_open(uv_loop_t *loop, const struct stats_server_sources *sources)
{
    struct stats_server *server = mem_new(sizeof *server);
    *server = (struct stats_server){.loop = loop, .sources = *sources, .ticked_at = uv_now(loop)};
    return server;
}

static void drop(struct stats_watcher *watcher)
{
    struct stats_server *server = watcher->server;
    for (size_t i = server->watchers.count; i--;)
        if (server->watchers.items[i] == watcher)
            VEC_SWAP_REMOVE(server->watchers, i);
    if (watcher->channel)
        channel_close(watcher->channel);
    free(watcher);
}

void stats_server_disconnect(struct stats_server *server)
{
    for (size_t i = server->watchers.count; i--;)
        drop(server->watchers.items[i]);
}

void stats_server_close(struct stats_server *server)
{
    stats_server_disconnect(server);
    free(server->watchers.items);
    free(server);
}

void stats_server_tick(struct stats_server *server)
{
    uint64_t now = uv_now(server->loop), ms = MAX_OF(now - server->ticked_at, 1);
    struct channel_traffic traffic = channel_traffic();
    server->per_second.in = (traffic.in - server->traffic.in) * 1000 / ms;
    server->per_second.out = (traffic.out - server->traffic.out) * 1000 / ms;
    server->traffic = traffic;
    server->ticked_at = now;
    server->totals_made = 0;
    for (size_t i = server->watchers.count; i--;) {
        struct stats_watcher *watcher = server->watchers.items[i];
        watcher->questions = 0;
        if (now - channel_last_heard(watcher->channel) > SILENCE_MS)
            drop(watcher);
    }
}

/* `asker` is NULL for this node's own user. */
static void write_activity(const struct stats_server *server, const struct node_id *asker,
                           struct wire_out *out)
{
    const struct stats_server_sources *sources = &server->sources;
    struct hit_count count = history_hits(sources->history);
    struct member self = {0};
    sources->read_status(sources->context, &self.status);
    WIRE_PUT(out, stats_activity, .in = server->per_second.in, .out = server->per_second.out,
             .hits = count.hits, .lookups = count.lookups,
             .service_guest = !asker && !history_keeps_tasks(sources->history));
    status_write_member(wire_put_map(out, WIRE_KEY(stats_activity, self)), &self);
    struct wire_out lanes = wire_put_array(out, WIRE_KEY(stats_activity, lanes));
    sources->write_lanes(sources->context, asker, &lanes);
    if (!asker)
        sources->write_leases(sources->context,
                              wire_put_array(out, WIRE_KEY(stats_activity, leases)));
}

static void write_answer(const struct stats_server *server, const wire_value *question,
                         const struct node_id *asker, struct buf *answer)
{
    struct stats_question asked = WIRE_READ(stats_question, question);
    struct wire_out out = WIRE_BEGIN(answer, stats_answer, .id = asked.id);
    if (wire_type(question) == STATS_ASK_ACTIVITY) {
        write_activity(server, asker, &out);
        return;
    }
    struct stats_totals totals;
    history_totals(server->sources.history, asked.seconds, &totals);
    totals_write(&totals, &out);
}

bool stats_server_answer_own(struct stats_server *server, const wire_value *question,
                             struct buf *out)
{
    write_answer(server, question, NULL, out);
    return wire_type(question) == STATS_ASK_ACTIVITY ||
           history_keeps_tasks(server->sources.history);
}

static bool is_question(const wire_value *message)
{
    return wire_type(message) == STATS_ASK_TOTALS || wire_type(message) == STATS_ASK_ACTIVITY;
}

static void on_question(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct stats_watcher *watcher = context;
    struct buf answer = {0};
    watcher->questions++;
    bool is_for_totals = wire_type(message) == STATS_ASK_TOTALS;
    watcher->server->totals_made += is_for_totals;
    if (watcher->questions > MOST_QUESTIONS_PER_TICK ||
        channel_backlog(watcher->channel) > LIMIT_STATS_REPLY ||
        (is_for_totals && watcher->server->totals_made > LIMIT_STATS_ANSWERS)) {
        drop(watcher);
    } else if (is_question(message)) {
        write_answer(watcher->server, message, &channel_peer(watcher->channel)->id, &answer);
        send_and_free(watcher->channel, &answer);
    }
}

static void on_closed(void *context, const char *why)
{
    (void)why;
    struct stats_watcher *watcher = context;
    watcher->channel = NULL;
    drop(watcher);
}

static bool has_space_for(const struct stats_server *server, const struct channel_peer *peer)
{
    size_t from_there = 0;
    for (size_t i = 0; i < server->watchers.count; i++)
        from_there += !memcmp(channel_peer(server->watchers.items[i]->channel)->address.ip,
                              peer->address.ip, sizeof peer->address.ip);
    return server->watchers.count < LIMIT_WATCHERS && from_there < LIMIT_CONNECTIONS_PER_GUEST;
}

void stats_server_serve(void *context, struct channel *channel, const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.received = on_question,
                                                       .closed = on_closed};
    struct stats_server *server = context;
    if (!has_space_for(server, channel_peer(channel))) {
        channel_close(channel);
        return;
    }
    struct stats_watcher *watcher = mem_new(sizeof *watcher);
    *watcher = (struct stats_watcher){.server = server, .channel = channel};
    VEC_PUSH(server->watchers, watcher);
    channel_listen(channel, &callbacks, watcher);
    on_question(watcher, message, (struct span){0});
}
