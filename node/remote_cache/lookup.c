/* A search's life, and the events in it. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "node/remote_cache/lookup_state.h"
#include "node/io/send.h"

/* Checking a manifest may take milliseconds, and hundreds may arrive at once. */
#define PUMP_MS 5

static struct span number_span(const uint64_t *number)
{
    return span_of(number, sizeof *number);
}

static struct search *find(const struct exchange *exchange, uint64_t number)
{
    return table_get(&exchange->searches_by_number, number_span(&number));
}

static void release(struct search *search)
{
    search_clear_look(search);
    free(search);
}

static void unready(struct search *search)
{
    if (search->is_ready)
        TAILQ_REMOVE(&search->exchange->ready, search, ready_link);
    search->is_ready = false;
}

static void on_pump(uv_idle_t *pump)
{
    struct exchange *exchange = pump->data;
    uint64_t until = clock_ms() + PUMP_MS;
    do {
        struct search *search = TAILQ_FIRST(&exchange->ready);
        if (!search)
            break;
        TAILQ_REMOVE(&exchange->ready, search, ready_link);
        search->is_ready = false;
        search->is_stepping = true;
        search_step(search);
        search->is_stepping = false;
        if (search->is_ended)
            release(search);
    } while (clock_ms() < until);
    if (TAILQ_EMPTY(&exchange->ready))
        uv_idle_stop(pump);
}

static void make_ready(struct search *search)
{
    if (search->is_ready || search->has_missed)
        return;
    search->is_ready = true;
    TAILQ_INSERT_TAIL(&search->exchange->ready, search, ready_link);
    uv_idle_start(&search->exchange->pump, on_pump);
}

struct search *search_start(struct exchange *exchange, const struct hash *key, bool claims,
                            const struct search_callbacks *callbacks, void *context)
{
    struct search *search = mem_new(sizeof *search);
    search->exchange = exchange;
    search->number = ++exchange->last_search;
    search->gives_up_at = uv_now(exchange->loop) + exchange->claim_ms;
    search->key = *key;
    search->callbacks = callbacks;
    search->context = context;
    table_put(&exchange->searches_by_number, number_span(&search->number), search);
    LIST_INSERT_HEAD(&exchange->searches, search, link);
    search_begin_look(search, claims);
    if (!search->look.informants.awaited)
        make_ready(search);
    return search;
}

static void leave_claim(struct search *search, bool is_published)
{
    struct exchange *exchange = search->exchange;
    struct neighbour *arbiter = neighbour_find(exchange, &search->arbiter);
    if (search->is_party && arbiter == exchange->self) {
        claims_leave(exchange, &search->key, (struct party){NULL, search->number}, is_published);
    } else if (search->is_party && arbiter && arbiter->line) {
        struct buf message = {0};
        struct wire_out out = wire_begin_message(&message, CACHE_END);
        wire_put_uint(&out, "n", search->number);
        wire_put_bytes(&out, "key", span_of(&search->key, sizeof search->key));
        wire_put_bool(&out, "published", is_published);
        send_and_free(arbiter->line, &message);
    }
    search->is_party = false;
}

void search_end(struct search *search, bool is_published)
{
    if (search->is_ended)
        return;
    search->is_ended = true;
    table_remove(&search->exchange->searches_by_number, number_span(&search->number));
    LIST_REMOVE(search, link);
    unready(search);
    leave_claim(search, is_published);
    if (!search->is_stepping)
        release(search);
}

/* Says whether an answer from that node was awaited; it no longer is. */
static bool tick_off(struct queue_of_nodes *nodes, const struct node_id *id)
{
    for (size_t i = 0; i < nodes->asked; i++) {
        if (nodes->awaited >> i & 1 && node_id_equal(&nodes->ids[i], id)) {
            nodes->awaited &= ~(1U << i);
            return true;
        }
    }
    return false;
}

static void note_holders(struct queue_of_nodes *nodes, const wire_value *message)
{
    struct span holders = wire_bytes(message, "holders");
    struct node_id id;
    for (size_t i = 0; i < MIN_OF(holders.size / sizeof id, CACHE_HOLDERS); i++) {
        memcpy(&id, holders.data + i * sizeof id, sizeof id);
        search_note_node(nodes, &id);
    }
}

static void note_clue(struct look *look, struct span manifest, const struct node_id *from)
{
    if (manifest.size > LIMIT_MANIFEST || look->clues.count == SEARCH_MOST_MANIFESTS ||
        look->clue_bytes + manifest.size > 2 * LIMIT_MANIFEST_BYTES)
        return;
    struct clue clue = {.hash = hash_bytes(manifest), .from = *from};
    for (size_t i = 0; i < look->clues.count; i++)
        if (hash_equal(&look->clues.items[i].hash, &clue.hash))
            return;
    buf_append(&clue.manifest, manifest.data, manifest.size);
    look->clue_bytes += manifest.size;
    VEC_PUSH(look->clues, clue);
}

static bool is_arbiter(const struct search *search, const struct neighbour *neighbour)
{
    return search->is_party && node_id_equal(&search->arbiter, &neighbour->id);
}

static void wake(struct search *search, bool is_heir)
{
    search->is_woken = true;
    search->is_party = is_heir;
    make_ready(search);
}

void searches_hear(struct neighbour *from, const wire_value *message)
{
    struct search *search = find(from->exchange, wire_uint(message, "n"));
    if (!search)
        return;
    struct look *look = &search->look;
    if (wire_type(message) == CACHE_WAKE && is_arbiter(search, from)) {
        wake(search, wire_bool(message, "heir"));
    } else if (wire_type(message) == CACHE_ABSENT && tick_off(&look->sources, &from->id)) {
        note_holders(&look->sources, message);
    } else if (wire_type(message) == CACHE_MANIFESTS && tick_off(&look->informants, &from->id)) {
        const wire_value *manifests = wire_get(message, "manifests");
        for (size_t i = 0; i < MIN_OF(wire_count(manifests), LIMIT_MANIFESTS); i++)
            note_clue(look, wire_as_bytes(wire_at(manifests, i)), &from->id);
        note_holders(&look->informants, message);
        search->must_wait |= is_arbiter(search, from) && wire_bool(message, "busy");
    }
    make_ready(search);
}

void searches_take_record(struct neighbour *from, uint64_t number, struct buf *record)
{
    struct search *search = find(from->exchange, number);
    if (search && tick_off(&search->look.sources, &from->id)) {
        search->look.record = *record;
        make_ready(search);
    } else {
        buf_free(record);
    }
}

void searches_wake(struct exchange *exchange, uint64_t number, bool is_heir)
{
    struct search *search = find(exchange, number);
    if (search)
        wake(search, is_heir);
}

void searches_lose(const struct neighbour *neighbour)
{
    for (struct search *search = LIST_FIRST(&neighbour->exchange->searches); search;
         search = LIST_NEXT(search, link)) {
        if (tick_off(&search->look.informants, &neighbour->id))
            make_ready(search);
        if (tick_off(&search->look.sources, &neighbour->id))
            make_ready(search);
        if (is_arbiter(search, neighbour))
            wake(search, false);
    }
}

/* Whatever its peers do, a search comes to an end. */
static void give_up(struct search *search)
{
    leave_claim(search, false);
    search->is_woken = true;
    search_clear_look(search);
    make_ready(search);
}

void searches_tick(struct exchange *exchange)
{
    uint64_t now = uv_now(exchange->loop);
    for (struct search *search = LIST_FIRST(&exchange->searches); search;
         search = LIST_NEXT(search, link)) {
        struct neighbour *arbiter = neighbour_find(exchange, &search->arbiter);
        if (now >= search->gives_up_at)
            give_up(search);
        else if (search->is_party && arbiter)
            line_keep_alive(arbiter); /* the claim lasts only as long as the line */
    }
}
