/* The connections that this node opens, one to each neighbour that it has lately had to ask. */
#include "node/remote_cache/state.h"
#include "node/io/send.h"

#define WATCH_MS 100

void line_close(struct neighbour *neighbour)
{
    if (!neighbour->line)
        return;
    channel_close(neighbour->line);
    neighbour->line = NULL;
    neighbour->exchange->lines--;
    neighbour->replies_owed = 0;
    if (neighbour->is_offer_out)
        buf_free(&neighbour->batch);
    neighbour->is_offer_out = false;
    haul_end(neighbour->exchange, &neighbour->haul);
    searches_lose(neighbour);
}

/* Silence is counted in ticks, between which the loop reads its sockets, and not by the clock:
 * time for which this node did not run is not held against a peer. */
static void on_watch(uv_timer_t *watch)
{
    struct exchange *exchange = watch->data;
    bool is_needed = false;
    for (size_t i = 0; i < exchange->neighbours.count; i++) {
        struct neighbour *neighbour = exchange->neighbours.items[i];
        if (!neighbour || !neighbour->replies_owed)
            continue;
        is_needed = true;
        if (neighbour->last_heard != channel_last_heard(neighbour->line))
            neighbour->silent_ticks = 0;
        neighbour->last_heard = channel_last_heard(neighbour->line);
        if (++neighbour->silent_ticks > CACHE_SILENCE_MS / WATCH_MS)
            neighbour_failed(neighbour, "it does not answer");
    }
    if (!is_needed)
        uv_timer_stop(watch);
}

static void expect_reply(struct neighbour *neighbour)
{
    struct exchange *exchange = neighbour->exchange;
    if (!neighbour->replies_owed++)
        neighbour->silent_ticks = 0;
    neighbour->last_used = uv_now(exchange->loop);
    if (!uv_is_active((uv_handle_t *)&exchange->watch))
        uv_timer_start(&exchange->watch, on_watch, WATCH_MS, WATCH_MS);
}

static void send_pushes(void *context)
{
    struct neighbour *neighbour = context;
    struct order lacked;
    for (enum haul_step step;
         (step = haul_send(neighbour->exchange, &neighbour->haul, neighbour->line, &lacked));)
        if (step == HAUL_SENT_CHUNK)
            expect_reply(neighbour);
}

/* 1 if it completes a reply, 0 if not, and -1 if it makes no sense. */
static int hear(struct neighbour *neighbour, const wire_value *message)
{
    struct buf record;
    int status;
    switch (wire_type(message)) {
    case CACHE_ACK:
        return 1;
    case CACHE_MANIFESTS:
    case CACHE_ABSENT:
    case CACHE_WAKE:
        searches_hear(neighbour, message);
        return wire_type(message) != CACHE_WAKE;
    case CACHE_WANT:
        spread_hear_want(neighbour, message);
        return 1;
    case CACHE_CHUNK:
        status = haul_receive(neighbour->exchange, &neighbour->haul, message, &record);
        if (status > 0)
            searches_take_record(neighbour, wire_uint(message, "n"), &record);
        return status;
    default:
        return 0;
    }
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct neighbour *neighbour = context;
    int status = hear(neighbour, message);
    if (status < 0 || (status && !neighbour->replies_owed)) {
        neighbour_failed(neighbour, "its answer makes no sense");
    } else if (status) {
        neighbour->replies_owed--;
        neighbour_answered(neighbour);
    }
}

static void on_opened(void *context)
{
    struct neighbour *neighbour = context;
    if (!node_id_equal(&channel_peer(neighbour->line)->id, &neighbour->id))
        neighbour_failed(neighbour, "another node has its address");
}

static void on_closed(void *context, const char *why)
{
    neighbour_failed(context, why);
}

static bool make_room(struct exchange *exchange)
{
    struct neighbour *idlest = NULL;
    if (exchange->lines < LIMIT_CACHE_LINKS)
        return true;
    for (size_t i = 0; i < exchange->neighbours.count; i++) {
        struct neighbour *other = exchange->neighbours.items[i];
        if (other && other->line && !other->replies_owed &&
            (!idlest || other->last_used < idlest->last_used))
            idlest = other;
    }
    if (idlest)
        line_close(idlest);
    return idlest;
}

static bool open_line(struct neighbour *neighbour)
{
    static const struct channel_callbacks callbacks = {
        .opened = on_opened, .received = on_message, .drained = send_pushes, .closed = on_closed};
    struct exchange *exchange = neighbour->exchange;
    const struct channel_credentials *credentials = exchange->credentials;
    if (neighbour->line)
        return true;
    if (!neighbour->is_live || !(credentials->key || credentials->ticket) ||
        !(exchange->asks || exchange_keeps(exchange)) || !make_room(exchange))
        return false;
    neighbour->line = channel_connect(exchange->loop, &neighbour->address, credentials);
    channel_listen(neighbour->line, &callbacks, neighbour);
    neighbour->last_used = uv_now(exchange->loop);
    exchange->lines++;
    return true;
}

bool line_request(struct neighbour *neighbour, struct buf *message)
{
    bool is_open = open_line(neighbour) && channel_backlog(neighbour->line) < LIMIT_CACHE_BACKLOG;
    if (is_open) {
        channel_send(neighbour->line, buf_span(message));
        expect_reply(neighbour);
    }
    buf_free(message);
    return is_open;
}

void line_keep_alive(struct neighbour *neighbour)
{
    struct buf message = {0};
    if (!neighbour->line ||
        uv_now(neighbour->exchange->loop) - neighbour->last_used < CACHE_BEAT_MS)
        return;
    wire_begin_message(&message, CACHE_PING);
    line_request(neighbour, &message);
}

void line_push(struct neighbour *neighbour, const struct order *order)
{
    if (open_line(neighbour) && haul_order(&neighbour->haul, order))
        send_pushes(neighbour);
}
