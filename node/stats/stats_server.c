#include "node/stats/stats_server.h"

#include <stdlib.h>
#include <string.h>

#include "node/control/status.h"
#include "node/stats/protocol.h"
#include "node/lender/lender.h"
#include "node/origin/origin.h"
#include "node/io/send.h"

#define SILENCE_MS 20000
#define MOST_QUESTIONS_PER_TICK 40

struct watcher {
    struct informant *informant;
    struct channel *channel;
    unsigned questions;
};

struct informant {
    uv_loop_t *loop;
    struct informant_sources sources;
    VEC(struct watcher *) watchers;
    struct channel_traffic traffic, per_second;
    uint64_t ticked_at;
    unsigned summaries; /* for watchers, since the last tick: each reads the whole history */
};

struct informant *informant_open(uv_loop_t *loop, const struct informant_sources *sources)
{
    struct informant *informant = mem_new(sizeof *informant);
    *informant = (struct informant){.loop = loop, .sources = *sources, .ticked_at = uv_now(loop)};
    return informant;
}

static void drop(struct watcher *watcher)
{
    struct informant *informant = watcher->informant;
    for (size_t i = informant->watchers.count; i--;)
        if (informant->watchers.items[i] == watcher)
            VEC_SWAP_REMOVE(informant->watchers, i);
    if (watcher->channel)
        channel_close(watcher->channel);
    free(watcher);
}

void informant_disconnect(struct informant *informant)
{
    for (size_t i = informant->watchers.count; i--;)
        drop(informant->watchers.items[i]);
}

void informant_close(struct informant *informant)
{
    informant_disconnect(informant);
    free(informant->watchers.items);
    free(informant);
}

void informant_tick(struct informant *informant)
{
    uint64_t now = uv_now(informant->loop), ms = MAX_OF(now - informant->ticked_at, 1);
    struct channel_traffic traffic = channel_traffic();
    informant->per_second.in = (traffic.in - informant->traffic.in) * 1000 / ms;
    informant->per_second.out = (traffic.out - informant->traffic.out) * 1000 / ms;
    informant->traffic = traffic;
    informant->ticked_at = now;
    informant->summaries = 0;
    for (size_t i = informant->watchers.count; i--;) {
        struct watcher *watcher = informant->watchers.items[i];
        watcher->questions = 0;
        if (now - channel_last_heard(watcher->channel) > SILENCE_MS)
            drop(watcher);
    }
}

/* `asker` is NULL for this node's own user. */
static void write_activity(const struct informant *informant, const struct node_id *asker,
                           struct wire_out *out)
{
    const struct informant_sources *sources = &informant->sources;
    struct hit_count count = history_hits(sources->history);
    struct member self = {0};
    sources->read_vitals(sources->context, &self.vitals);
    report_write_member(wire_put_map(out, "self"), &self);
    wire_put_uint(out, "in", informant->per_second.in);
    wire_put_uint(out, "out", informant->per_second.out);
    wire_put_uint(out, "hits", count.hits);
    wire_put_uint(out, "lookups", count.lookups);
    struct wire_out lanes = wire_put_array(out, "lanes");
    origin_write_lanes(sources->origin, !asker, &lanes);
    lending_write_lanes(sources->lending, asker, &lanes);
    if (asker)
        return;
    origin_write_leases(sources->origin, wire_put_array(out, "leases"));
    wire_put_bool(out, "service_guest", !history_keeps_tasks(sources->history));
}

static void write_answer(const struct informant *informant, const wire_value *question,
                         const struct node_id *asker, struct buf *answer)
{
    struct wire_out out = wire_begin_message(answer, INQUIRY_ANSWER);
    wire_put_uint(&out, "id", wire_uint(question, "id"));
    if (wire_type(question) == INQUIRY_TOP) {
        write_activity(informant, asker, &out);
        return;
    }
    struct summary summary;
    history_summarise(informant->sources.history, wire_u32(question, "seconds"), &summary);
    summary_write(&summary, &out);
}

bool informant_answer_own(struct informant *informant, const wire_value *question, struct buf *out)
{
    write_answer(informant, question, NULL, out);
    return wire_type(question) == INQUIRY_TOP || history_keeps_tasks(informant->sources.history);
}

bool informant_recognises(const wire_value *message)
{
    return wire_type(message) == INQUIRY_STATS || wire_type(message) == INQUIRY_TOP;
}

static void on_question(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct watcher *watcher = context;
    struct buf answer = {0};
    if (++watcher->questions > MOST_QUESTIONS_PER_TICK ||
        channel_backlog(watcher->channel) > LIMIT_INQUIRY_ANSWER ||
        (wire_type(message) == INQUIRY_STATS &&
         ++watcher->informant->summaries > LIMIT_STATS_ANSWERS)) {
        drop(watcher);
    } else if (informant_recognises(message)) {
        write_answer(watcher->informant, message, &channel_peer(watcher->channel)->id, &answer);
        send_and_free(watcher->channel, &answer);
    }
}

static void on_closed(void *context, const char *why)
{
    (void)why;
    struct watcher *watcher = context;
    watcher->channel = NULL;
    drop(watcher);
}

static bool has_room_for(const struct informant *informant, const struct channel_peer *peer)
{
    size_t from_there = 0;
    for (size_t i = 0; i < informant->watchers.count; i++)
        from_there += !memcmp(channel_peer(informant->watchers.items[i]->channel)->address.ip,
                              peer->address.ip, sizeof peer->address.ip);
    return informant->watchers.count < LIMIT_WATCHERS && from_there < LIMIT_CONNECTIONS_PER_GUEST;
}

void informant_serve(struct informant *informant, struct channel *channel,
                     const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.received = on_question,
                                                       .closed = on_closed};
    if (!has_room_for(informant, channel_peer(channel))) {
        channel_close(channel);
        return;
    }
    struct watcher *watcher = mem_new(sizeof *watcher);
    *watcher = (struct watcher){.informant = informant, .channel = channel};
    VEC_PUSH(informant->watchers, watcher);
    channel_listen(channel, &callbacks, watcher);
    on_question(watcher, message, (struct span){0});
}
