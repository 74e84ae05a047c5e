/* Keeps results findable. When members come or go, this node announces what it holds to whoever has
 * become a keeper of it. Once the others have had time to do the same, it offers each result to a
 * keeper, which takes a copy if it knows of no other holder. */
#include <stdlib.h>
#include <string.h>

#include "node/remote_cache/state.h"

#define DEBOUNCE_MS 250
#define MOST_DELAY_MS 2000
#define SETTLE_MS 1500
/* Makes up for announcements that were lost, or that a keeper had no room for. */
#define REFRESH_MS ((uint64_t)30 * 60 * 1000)
#define FILES_PER_STEP 512
#define REPAIRS_PER_STEP 2
#define BATCH_SIZE (4 * KIB)

void spread_note_holder(struct exchange *exchange, const struct holding *holding,
                        const struct neighbour *holder)
{
    pointers_add(&exchange->pointers, tag_of(&holding->key, NULL), holder->number);
    pointers_add(&exchange->pointers, tag_of(&holding->key, &holding->id), holder->number);
}

static void append_tags(struct buf *tags, const struct holding *holding)
{
    tag_append(tags, tag_of(&holding->key, NULL));
    tag_append(tags, tag_of(&holding->key, &holding->id));
}

static bool send_tags(struct neighbour *keeper, unsigned type, struct buf *tags)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, type);
    wire_put_bytes(&out, "tags", buf_span(tags));
    buf_free(tags);
    return line_request(keeper, &message);
}

/* A new result is named in full, which ends the claim on its key. */
static void announce_now(struct neighbour *keeper, const struct holding *holding, bool is_new)
{
    struct buf message = {0};
    if (!is_new) {
        append_tags(&message, holding);
        send_tags(keeper, CACHE_ANNOUNCE, &message);
        return;
    }
    struct wire_out out = wire_begin_message(&message, CACHE_ANNOUNCE);
    wire_put_bytes(&out, "key", span_of(&holding->key, sizeof holding->key));
    wire_put_bytes(&out, "id", span_of(&holding->id, sizeof holding->id));
    line_request(keeper, &message);
}

/* Where the second copy belongs: on the best keeper but this node. */
static struct neighbour *partner_among(const struct exchange *exchange, struct neighbour **keepers,
                                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (keepers[i] != exchange->self)
            return keepers[i];
    return NULL;
}

void spread_result(struct exchange *exchange, const struct holding *holding, bool is_new)
{
    struct neighbour *keepers[CACHE_KEEPERS];
    size_t count = neighbours_keeping(exchange, &holding->key, keepers);
    struct neighbour *partner = partner_among(exchange, keepers, count);
    if (partner && is_new)
        line_push(partner, &(struct order){.key = holding->key, .id = holding->id});
    for (size_t i = 0; partner && i < count; i++) {
        if (keepers[i] == exchange->self)
            spread_note_holder(exchange, holding, exchange->self);
        else
            announce_now(keepers[i], holding, is_new);
    }
}

void spread_roster_changed(struct neighbour *neighbour)
{
    struct spread *spread = &neighbour->exchange->spread;
    uint64_t now = uv_now(neighbour->exchange->loop);
    if (neighbour_is_usable(neighbour))
        neighbour->is_owed_news = true;
    else
        spread->departures++;
    if (!spread->is_due)
        spread->due_since = now;
    spread->is_due = true;
    spread->due_at = MIN_OF(now + DEBOUNCE_MS, spread->due_since + MOST_DELAY_MS);
    exchange_hurry(neighbour->exchange);
}

/* Rounds */

static void send_offer(struct neighbour *keeper)
{
    struct buf tags = {0};
    struct holding holding;
    for (size_t at = 0; at < keeper->batch.size; at += sizeof holding) {
        memcpy(&holding, keeper->batch.data + at, sizeof holding);
        tag_append(&tags, tag_of(&holding.key, &holding.id));
    }
    keeper->is_offer_out = send_tags(keeper, CACHE_OFFER, &tags);
    if (!keeper->is_offer_out)
        buf_free(&keeper->batch);
}

void spread_hear_want(struct neighbour *from, const wire_value *message)
{
    const wire_value *places = wire_get(message, "places");
    size_t offered = from->batch.size / sizeof(struct holding);
    if (!from->is_offer_out)
        return;
    for (size_t i = 0; i < MIN_OF(wire_count(places), offered); i++) {
        uint64_t place = wire_as_uint(wire_at(places, i));
        struct repair repair = {.to = from->id};
        if (place >= offered || from->exchange->spread.repairs.count >= LIMIT_CACHE_QUEUE)
            continue;
        memcpy(&repair.holding, from->batch.data + place * sizeof repair.holding,
               sizeof repair.holding);
        VEC_PUSH(from->exchange->spread.repairs, repair);
    }
    from->is_offer_out = false;
    buf_free(&from->batch);
}

static void send_batches(struct exchange *exchange, size_t least)
{
    for (size_t i = 0; i < exchange->neighbours.count; i++) {
        struct neighbour *keeper = exchange->neighbours.items[i];
        if (!keeper || keeper->batch.size < least)
            continue;
        if (!neighbour_is_usable(keeper))
            buf_free(&keeper->batch);
        else if (exchange->spread.phase == SPREAD_OFFERS)
            send_offer(keeper);
        else
            send_tags(keeper, CACHE_ANNOUNCE, &keeper->batch);
    }
}

static void add_to_batches(struct exchange *exchange, const struct holding *holding)
{
    struct neighbour *keepers[CACHE_KEEPERS];
    size_t count = neighbours_keeping(exchange, &holding->key, keepers);
    struct neighbour *partner = partner_among(exchange, keepers, count);
    if (exchange->spread.phase == SPREAD_OFFERS) {
        if (partner)
            buf_append(&partner->batch, holding, sizeof *holding);
        return;
    }
    for (size_t rank = 0; rank < count; rank++) {
        if (keepers[rank] == exchange->self)
            spread_note_holder(exchange, holding, exchange->self);
        else if (keepers[rank]->gets_news || rank >= exchange->spread.first_new_rank)
            append_tags(&keepers[rank]->batch, holding);
    }
}

static void list_some(struct exchange *exchange)
{
    struct spread *spread = &exchange->spread;
    struct holding holding;
    for (size_t i = 0; i < FILES_PER_STEP && spread->listing; i++) {
        int status = vault_list_next(spread->listing, &holding.key, &holding.id);
        if (status > 0)
            add_to_batches(exchange, &holding);
        if (status < 0) {
            vault_list_end(spread->listing);
            spread->listing = NULL;
        }
    }
    send_batches(exchange, spread->listing ? BATCH_SIZE : 1);
}

void spread_stop(struct exchange *exchange)
{
    struct spread *spread = &exchange->spread;
    vault_list_end(spread->listing);
    spread->listing = NULL;
    free(spread->repairs.items);
    memset(&spread->repairs, 0, sizeof spread->repairs);
    for (size_t i = 0; i < exchange->neighbours.count; i++) {
        struct neighbour *keeper = exchange->neighbours.items[i];
        if (keeper) {
            keeper->is_offer_out = false;
            buf_free(&keeper->batch);
        }
    }
    spread->phase = SPREAD_RESTS;
}

/* Each departure moves one more node into the last places among a key's keepers. */
static void start_round(struct exchange *exchange, bool is_refresh)
{
    struct spread *spread = &exchange->spread;
    bool has_company = false;
    spread_stop(exchange);
    for (size_t i = 0; i < exchange->neighbours.count; i++) {
        struct neighbour *keeper = exchange->neighbours.items[i];
        if (!keeper || keeper == exchange->self)
            continue;
        keeper->gets_news = keeper->is_owed_news || is_refresh;
        keeper->is_owed_news = false;
        has_company |= neighbour_is_usable(keeper);
    }
    spread->first_new_rank = CACHE_KEEPERS - MIN_OF(spread->departures, CACHE_KEEPERS);
    spread->departures = 0;
    spread->is_due = false;
    if (is_refresh)
        spread->refresh_at = uv_now(exchange->loop) + REFRESH_MS;
    if (has_company && (spread->listing = vault_list(exchange->vault)))
        spread->phase = SPREAD_ANNOUNCES;
}

static bool awaits_want(const struct exchange *exchange)
{
    for (size_t i = 0; i < exchange->neighbours.count; i++)
        if (exchange->neighbours.items[i] && exchange->neighbours.items[i]->is_offer_out)
            return true;
    return false;
}

/* A repair waits until its line has nothing else to carry. */
static void repair_some(struct exchange *exchange)
{
    struct spread *spread = &exchange->spread;
    for (size_t i = 0; i < REPAIRS_PER_STEP && spread->repairs.count; i++) {
        const struct repair *repair = &spread->repairs.items[spread->repairs.count - 1];
        struct neighbour *keeper = neighbour_find(exchange, &repair->to);
        if (keeper && neighbour_is_usable(keeper)) {
            if (haul_is_busy(&keeper->haul) || keeper->replies_owed >= REPAIRS_PER_STEP)
                return;
            line_push(keeper,
                      &(struct order){.key = repair->holding.key, .id = repair->holding.id});
        }
        spread->repairs.count--;
    }
}

static void offer_some(struct exchange *exchange)
{
    if (exchange->spread.repairs.count)
        repair_some(exchange);
    else if (awaits_want(exchange))
        return;
    else if (exchange->spread.listing)
        list_some(exchange);
    else
        spread_stop(exchange);
}

bool spread_step(struct exchange *exchange)
{
    struct spread *spread = &exchange->spread;
    uint64_t now = uv_now(exchange->loop);
    if (!exchange_keeps(exchange))
        return false;
    if (spread->phase == SPREAD_ANNOUNCES) {
        list_some(exchange);
        spread->offers_at = now + SETTLE_MS;
        if (!spread->listing)
            spread->phase = SPREAD_SETTLES;
    } else if (spread->is_due || (spread->phase == SPREAD_RESTS && now >= spread->refresh_at)) {
        if (now >= spread->due_at)
            start_round(exchange, now >= spread->refresh_at);
    } else if (spread->phase == SPREAD_SETTLES && now >= spread->offers_at) {
        spread->listing = vault_list(exchange->vault);
        spread->phase = SPREAD_OFFERS;
    } else if (spread->phase == SPREAD_OFFERS) {
        offer_some(exchange);
    }
    return spread->is_due || spread->phase != SPREAD_RESTS;
}
