/* The members as the exchange sees them, and which of them keep a key. */
#include <stdlib.h>

#include "base/log.h"
#include "node/remote_cache/state.h"

/* One that seems dead may be back soon, still holding what it announced. */
#define REMEMBERED_MS 600000
#define FIRST_PING_MS 250
#define MOST_DOUBLINGS 9

static struct span id_span(const struct node_id *id)
{
    return span_of(id, sizeof *id);
}

struct neighbour *neighbour_find(const struct exchange *exchange, const struct node_id *id)
{
    return table_get(&exchange->neighbours_by_id, id_span(id));
}

struct neighbour *neighbour_numbered(const struct exchange *exchange, uint16_t number)
{
    return number < exchange->neighbours.count ? exchange->neighbours.items[number] : NULL;
}

struct neighbour *neighbour_meet(struct exchange *exchange, const struct node_id *id)
{
    struct neighbour *neighbour = neighbour_find(exchange, id);
    if (neighbour || exchange->neighbours_by_id.count >= LIMIT_MEMBERS)
        return neighbour;
    uint16_t number = 0;
    while (number < exchange->neighbours.count && exchange->neighbours.items[number])
        number++;
    if (number == exchange->neighbours.count)
        VEC_PUSH(exchange->neighbours, NULL);
    neighbour = exchange->neighbours.items[number] = mem_new(sizeof *neighbour);
    *neighbour = (struct neighbour){.exchange = exchange,
                                    .id = *id,
                                    .number = number,
                                    .forget_at = uv_now(exchange->loop) + REMEMBERED_MS};
    table_put(&exchange->neighbours_by_id, id_span(id), neighbour);
    return neighbour;
}

bool neighbour_is_usable(const struct neighbour *neighbour)
{
    if (neighbour == neighbour->exchange->self)
        return exchange_keeps(neighbour->exchange);
    return neighbour->is_live && !neighbour->is_benched;
}

static void set_standing(struct neighbour *neighbour, bool is_live, bool is_benched)
{
    bool was_usable = neighbour_is_usable(neighbour);
    neighbour->is_live = is_live;
    neighbour->is_benched = is_benched;
    if (was_usable != neighbour_is_usable(neighbour))
        spread_roster_changed(neighbour);
}

void exchange_member_changed(struct exchange *exchange, const struct member *member)
{
    bool is_live = member->state == MEMBER_ALIVE || member->state == MEMBER_SUSPECT;
    struct neighbour *neighbour =
        is_live ? neighbour_meet(exchange, &member->id) : neighbour_find(exchange, &member->id);
    if (!is_live)
        visitors_close(exchange, &member->id);
    if (!neighbour || neighbour == exchange->self)
        return;
    if (!address_equal(&neighbour->address, &member->address))
        neighbour->ping_at = 0;
    neighbour->address = member->address;
    text_copy(neighbour->name, sizeof neighbour->name, member->vitals.name);
    set_standing(neighbour, is_live, is_live && neighbour->is_benched);
    if (is_live)
        return;
    line_close(neighbour);
    neighbour->forget_at =
        member->state == MEMBER_LEFT ? 0 : uv_now(exchange->loop) + REMEMBERED_MS;
}

void neighbour_failed(struct neighbour *neighbour, const char *why)
{
    log_debug("the cache passes over %s: %s", neighbour->name, why);
    neighbour->ping_at =
        uv_now(neighbour->exchange->loop) + ((uint64_t)FIRST_PING_MS << neighbour->failures);
    neighbour->failures += neighbour->failures < MOST_DOUBLINGS;
    set_standing(neighbour, neighbour->is_live, true);
    line_close(neighbour);
}

void neighbour_answered(struct neighbour *neighbour)
{
    /* The count stays after a ping, or one that fails at all else would be tried ever so often. */
    if (!neighbour->is_benched)
        neighbour->failures = 0;
    set_standing(neighbour, neighbour->is_live, false);
}

/* Both are hashes already, and need only be mixed: this is SplitMix64's finalizer. */
static uint64_t score(const struct hash *key, const struct node_id *id)
{
    uint64_t mixed = tag_read(key->bytes + sizeof key->bytes - TAG_SIZE) ^ tag_read(id->bytes);
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

size_t neighbours_keeping(const struct exchange *exchange, const struct hash *key,
                          struct neighbour *keepers[CACHE_KEEPERS])
{
    uint64_t scores[CACHE_KEEPERS];
    size_t count = 0;
    for (size_t i = 0; i < exchange->neighbours.count; i++) {
        struct neighbour *neighbour = exchange->neighbours.items[i];
        /* All members must agree on the keepers, and only this one knows its explored nodes. */
        if (!neighbour || !neighbour_is_usable(neighbour) || address_is_tunnel(&neighbour->address))
            continue;
        uint64_t own = score(key, &neighbour->id);
        if (count == CACHE_KEEPERS && own <= scores[count - 1])
            continue;
        count += count < CACHE_KEEPERS;
        size_t rank = count - 1;
        for (; rank && scores[rank - 1] < own; rank--) {
            scores[rank] = scores[rank - 1];
            keepers[rank] = keepers[rank - 1];
        }
        scores[rank] = own;
        keepers[rank] = neighbour;
    }
    return count;
}

size_t neighbours_holding(const struct exchange *exchange, uint64_t tag,
                          struct node_id holders[CACHE_HOLDERS])
{
    uint16_t numbers[CACHE_HOLDERS];
    size_t found = pointers_find(&exchange->pointers, tag, numbers), count = 0;
    for (size_t i = 0; i < found; i++) {
        const struct neighbour *holder = neighbour_numbered(exchange, numbers[i]);
        if (holder && holder->is_live)
            holders[count++] = holder->id;
    }
    return count;
}

static void forget(struct neighbour *neighbour)
{
    struct exchange *exchange = neighbour->exchange;
    line_close(neighbour);
    pointers_forget(&exchange->pointers, neighbour->number);
    table_remove(&exchange->neighbours_by_id, id_span(&neighbour->id));
    exchange->neighbours.items[neighbour->number] = NULL;
    buf_free(&neighbour->batch);
    free(neighbour);
}

static void ping(struct neighbour *neighbour)
{
    struct buf message = {0};
    wire_begin_message(&message, CACHE_PING);
    line_request(neighbour, &message);
}

void neighbours_tick(struct exchange *exchange)
{
    uint64_t now = uv_now(exchange->loop);
    for (size_t i = 0; i < exchange->neighbours.count; i++) {
        struct neighbour *neighbour = exchange->neighbours.items[i];
        if (!neighbour || neighbour == exchange->self)
            continue;
        if (!neighbour->is_live && now >= neighbour->forget_at)
            forget(neighbour);
        else if (neighbour->line && !neighbour->replies_owed &&
                 now - neighbour->last_used > CACHE_IDLE_MS)
            line_close(neighbour);
        else if (neighbour->is_benched && !neighbour->line && now >= neighbour->ping_at)
            ping(neighbour);
    }
}

void neighbours_free(struct exchange *exchange)
{
    pointers_clear(&exchange->pointers);
    for (size_t i = 0; i < exchange->neighbours.count; i++)
        if (exchange->neighbours.items[i])
            forget(exchange->neighbours.items[i]);
    free(exchange->neighbours.items);
    table_free(&exchange->neighbours_by_id, NULL);
}
