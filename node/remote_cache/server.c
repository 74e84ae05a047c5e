/* What this node answers on the connections that others open to it. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "node/remote_cache/state.h"
#include "node/io/send.h"

/* The visitor closes an idle connection itself, well before this. */
#define ABANDONED_MS (CACHE_CLAIM_MS + 3 * CACHE_IDLE_MS)

static void close_visitor(struct visitor *visitor)
{
    struct exchange *exchange = visitor->exchange;
    claims_drop_visitor(exchange, visitor);
    for (size_t i = exchange->visitors.count; i--;)
        if (exchange->visitors.items[i] == visitor)
            VEC_SWAP_REMOVE(exchange->visitors, i);
    channel_close(visitor->channel);
    haul_end(exchange, &visitor->haul);
    free(visitor);
}

static void put_holders(const struct exchange *exchange, uint64_t tag, struct wire_out *out)
{
    struct node_id holders[CACHE_HOLDERS];
    size_t count = neighbours_holding(exchange, tag, holders);
    if (count)
        wire_put_bytes(out, "holders", span_of(holders, count * sizeof *holders));
}

static bool put_manifest(void *context, struct span manifest)
{
    wire_put_bytes(context, NULL, manifest);
    return false;
}

static void answer_look(struct visitor *visitor, const struct hash *key, const wire_value *message)
{
    struct exchange *exchange = visitor->exchange;
    struct party party = {visitor, wire_uint(message, "n")};
    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CACHE_MANIFESTS);
    wire_put_uint(&out, "n", party.number);
    if (wire_bool(message, "claim") && claims_enter(exchange, key, party))
        wire_put_bool(&out, "busy", true);
    put_holders(exchange, tag_of(key, NULL), &out);
    struct wire_out manifests = wire_put_array(&out, "manifests");
    vault_each_shared_manifest(exchange->vault, key, put_manifest, &manifests);
    send_and_free(visitor->channel, &reply);
}

static void answer_absent(struct visitor *visitor, const struct order *order)
{
    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CACHE_ABSENT);
    wire_put_uint(&out, "n", order->number);
    put_holders(visitor->exchange, tag_of(&order->key, &order->id), &out);
    send_and_free(visitor->channel, &reply);
}

static void send_results(void *context)
{
    struct visitor *visitor = context;
    struct order lacked;
    for (enum haul_step step;
         (step = haul_send(visitor->exchange, &visitor->haul, visitor->channel, &lacked));)
        if (step == HAUL_LACKS)
            answer_absent(visitor, &lacked);
}

static int answer_searcher(struct visitor *visitor, const wire_value *message, struct err *err)
{
    struct order order = {.number = wire_uint(message, "n"), .is_use = true};
    if (!wire_exact(message, "key", &order.key, sizeof order.key))
        return err_set(err, "it named no key");
    if (wire_type(message) == CACHE_LOOK)
        answer_look(visitor, &order.key, message);
    else if (wire_type(message) == CACHE_END)
        claims_leave(visitor->exchange, &order.key, (struct party){visitor, order.number},
                     wire_bool(message, "published"));
    else if (!wire_exact(message, "id", &order.id, sizeof order.id))
        return err_set(err, "it named no result");
    else if (haul_order(&visitor->haul, &order))
        send_results(visitor);
    else
        answer_absent(visitor, &order);
    return 0;
}

static void take_announcement(struct neighbour *holder, const wire_value *message)
{
    struct exchange *exchange = holder->exchange;
    struct span tags = wire_bytes(message, "tags");
    struct holding holding;
    for (size_t i = 0; i < MIN_OF(tags.size / TAG_SIZE, 2 * (size_t)LIMIT_CACHE_QUEUE); i++)
        pointers_add(&exchange->pointers, tag_read(tags.data + i * TAG_SIZE), holder->number);
    if (wire_exact(message, "key", &holding.key, sizeof holding.key) &&
        wire_exact(message, "id", &holding.id, sizeof holding.id)) {
        spread_note_holder(exchange, &holding, holder);
        claims_settle(exchange, &holding.key);
    }
}

static bool has_another_holder(const struct neighbour *holder, uint64_t tag)
{
    const struct exchange *exchange = holder->exchange;
    uint16_t numbers[CACHE_HOLDERS];
    for (size_t i = pointers_find(&exchange->pointers, tag, numbers); i--;) {
        const struct neighbour *other = neighbour_numbered(exchange, numbers[i]);
        if (other && other != holder && (other->is_live || other == exchange->self))
            return true;
    }
    return false;
}

static void answer_offer(struct visitor *visitor, const struct neighbour *holder, struct span tags)
{
    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CACHE_WANT);
    struct wire_out places = wire_put_array(&out, "places");
    for (size_t i = 0; i < MIN_OF(tags.size / TAG_SIZE, LIMIT_CACHE_QUEUE); i++)
        if (!has_another_holder(holder, tag_read(tags.data + i * TAG_SIZE)))
            wire_put_uint(&places, NULL, i);
    send_and_free(visitor->channel, &reply);
}

static int take_chunk(struct visitor *visitor, const wire_value *message, struct err *err)
{
    struct exchange *exchange = visitor->exchange;
    struct vault_record record;
    struct buf bytes = {0};
    int status = haul_receive(exchange, &visitor->haul, message, &bytes);
    if (status < 0)
        return err_set(err, "its chunks do not add up");
    if (!bytes.size)
        return 0;
    status = 0;
    if (!vault_record_parse(&record, buf_span(&bytes)) || !vault_record_is_signed(&record))
        status = err_set(err, "it sent a result that is damaged, or not signed by its publisher");
    else if (vault_share(exchange->vault, &record, false))
        spread_result(exchange, &(struct holding){record.entry.key, record.entry.id}, false);
    buf_free(&bytes);
    return status;
}

static int answer_holder(struct visitor *visitor, const wire_value *message, struct err *err)
{
    const struct channel_peer *peer = channel_peer(visitor->channel);
    if (peer->is_guest)
        return err_set(err, "a guest may not publish");
    struct neighbour *holder = neighbour_meet(visitor->exchange, &peer->id);
    if (!holder)
        return err_set(err, "there are too many members");
    if (wire_type(message) == CACHE_OFFER) {
        answer_offer(visitor, holder, wire_bytes(message, "tags"));
        return 0;
    }
    if (wire_type(message) == CACHE_ANNOUNCE)
        take_announcement(holder, message);
    else if (take_chunk(visitor, message, err))
        return -1;
    send_brief(visitor->channel, CACHE_ACK, NULL, 0);
    return 0;
}

static int answer(struct visitor *visitor, const wire_value *message, struct err *err)
{
    if (channel_backlog(visitor->channel) > LIMIT_CACHE_BACKLOG)
        return err_set(err, "it does not read its answers");
    switch (wire_type(message)) {
    case CACHE_PING:
        send_brief(visitor->channel, CACHE_ACK, NULL, 0);
        return 0;
    case CACHE_LOOK:
    case CACHE_FETCH:
    case CACHE_END:
        return answer_searcher(visitor, message, err);
    case CACHE_ANNOUNCE:
    case CACHE_OFFER:
    case CACHE_CHUNK:
        return answer_holder(visitor, message, err);
    default:
        return 0;
    }
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct visitor *visitor = context;
    struct err err;
    if (answer(visitor, message, &err)) {
        log_info("the cache dropped %s: %s", channel_peer(visitor->channel)->name, err.text);
        close_visitor(visitor);
    }
}

static void on_closed(void *context, const char *why)
{
    (void)why;
    close_visitor(context);
}

/* Guests get half of the places at most, so that they cannot shut members out. */
static bool has_room_for(const struct exchange *exchange, const struct channel_peer *peer)
{
    size_t guests = 0, alike = 0;
    for (size_t i = 0; peer->is_guest && i < exchange->visitors.count; i++) {
        const struct channel_peer *other = channel_peer(exchange->visitors.items[i]->channel);
        guests += other->is_guest;
        alike += other->is_guest && !strcmp(other->guest, peer->guest) &&
                 !memcmp(other->address.ip, peer->address.ip, sizeof peer->address.ip);
    }
    return exchange->visitors.count < LIMIT_CONNECTIONS && guests < LIMIT_CONNECTIONS / 2 &&
           alike < LIMIT_CONNECTIONS_PER_GUEST;
}

bool exchange_recognises(const wire_value *message)
{
    return wire_type(message) >= CACHE_PING && wire_type(message) <= CACHE_LAST_MESSAGE;
}

void exchange_serve(struct exchange *exchange, struct channel *channel, const wire_value *message)
{
    static const struct channel_callbacks callbacks = {
        .received = on_message, .drained = send_results, .closed = on_closed};
    if (!exchange_keeps(exchange) || !has_room_for(exchange, channel_peer(channel))) {
        channel_close(channel);
        return;
    }
    /* It is evidently running, so there is no need to wait out its time on the bench. */
    struct neighbour *neighbour = neighbour_find(exchange, &channel_peer(channel)->id);
    if (neighbour && wire_type(message) != CACHE_PING)
        neighbour->ping_at = 0;
    struct visitor *visitor = mem_new(sizeof *visitor);
    *visitor = (struct visitor){.exchange = exchange, .channel = channel};
    VEC_PUSH(exchange->visitors, visitor);
    channel_listen(channel, &callbacks, visitor);
    on_message(visitor, message, (struct span){0});
}

void visitors_close(struct exchange *exchange, const struct node_id *id)
{
    for (size_t i = exchange->visitors.count; i--;)
        if (!id || node_id_equal(&channel_peer(exchange->visitors.items[i]->channel)->id, id))
            close_visitor(exchange->visitors.items[i]);
}

void visitors_tick(struct exchange *exchange)
{
    for (size_t i = exchange->visitors.count; i--;) {
        struct visitor *visitor = exchange->visitors.items[i];
        if (uv_now(exchange->loop) - channel_last_heard(visitor->channel) >
            (visitor->claims ? CACHE_CLAIM_SILENCE_MS : ABANDONED_MS))
            close_visitor(visitor);
    }
}
