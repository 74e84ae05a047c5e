/* A search asks the key's keepers for manifests, and fetches the result that each leads to, from
 * one node at a time. Only if those fail does it ask the holders whom the keepers named. */
#include <stdlib.h>

#include "base/log.h"
#include "node/remote_cache/lookup_state.h"

void search_note_node(struct queue_of_nodes *nodes, const struct node_id *id)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (node_id_equal(&nodes->ids[i], id))
            return;
    if (nodes->count < SEARCH_MOST_NODES)
        nodes->ids[nodes->count++] = *id;
}

static void note_known_holders(struct search *search, struct queue_of_nodes *nodes,
                               const struct hash *id)
{
    struct node_id holders[CACHE_HOLDERS];
    size_t count = neighbours_holding(search->exchange, tag_of(&search->key, id), holders);
    for (size_t i = 0; i < count; i++)
        search_note_node(nodes, &holders[i]);
}

/* Explored nodes keep what they ran, but announce it to nobody. */
static void note_outposts(const struct exchange *exchange, struct queue_of_nodes *nodes)
{
    for (size_t i = 0; i < exchange->neighbours.count && nodes->count < SEARCH_MOST_NODES / 2;
         i++) {
        const struct neighbour *neighbour = exchange->neighbours.items[i];
        if (neighbour && address_is_tunnel(&neighbour->address) && neighbour_is_usable(neighbour))
            search_note_node(nodes, &neighbour->id);
    }
}

/* For the result `id`, or with NULL for manifests. Says whether an answer is now awaited. */
static bool ask_next(struct search *search, struct queue_of_nodes *nodes, const struct hash *id,
                     bool claims)
{
    struct exchange *exchange = search->exchange;
    size_t place = nodes->asked++;
    struct neighbour *neighbour = neighbour_find(exchange, &nodes->ids[place]);
    if (!exchange->asks || !neighbour || neighbour == exchange->self ||
        !neighbour_is_usable(neighbour))
        return false;
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, id ? CACHE_FETCH : CACHE_LOOK);
    wire_put_uint(&out, "n", search->number);
    wire_put_bytes(&out, "key", span_of(&search->key, sizeof search->key));
    if (id)
        wire_put_bytes(&out, "id", span_of(id, sizeof *id));
    if (claims)
        wire_put_bool(&out, "claim", true);
    if (!line_request(neighbour, &message))
        return false;
    nodes->awaited |= 1U << place;
    return true;
}

void search_clear_look(struct search *search)
{
    struct look *look = &search->look;
    for (size_t i = 0; i < look->clues.count; i++)
        buf_free(&look->clues.items[i].manifest);
    free(look->clues.items);
    buf_free(&look->record);
    *look = (struct look){0};
}

void search_begin_look(struct search *search, bool claims)
{
    struct exchange *exchange = search->exchange;
    struct look *look = &search->look;
    struct neighbour *keepers[CACHE_KEEPERS];
    look->keepers = exchange->asks ? neighbours_keeping(exchange, &search->key, keepers) : 0;
    bool is_claimed_away = false;
    for (size_t i = 0; i < look->keepers; i++) {
        search_note_node(&look->informants, &keepers[i]->id);
        if (ask_next(search, &look->informants, NULL, claims && !i) && claims && !i)
            is_claimed_away = true;
    }
    note_known_holders(search, &look->informants, NULL);
    note_outposts(exchange, &look->informants);
    if (!claims)
        return;
    search->is_party = true;
    search->arbiter = is_claimed_away ? look->informants.ids[0] : exchange->self->id;
    if (!is_claimed_away)
        search->must_wait =
            claims_enter(exchange, &search->key, (struct party){NULL, search->number});
}

static void try_record(struct search *search)
{
    struct exchange *exchange = search->exchange;
    struct look *look = &search->look;
    const struct neighbour *from =
        neighbour_find(exchange, &look->sources.ids[look->sources.asked - 1]);
    const char *name = from ? from->name : "a peer";
    struct vault_record record;
    if (!vault_record_parse(&record, buf_span(&look->record)) || !vault_record_is_signed(&record) ||
        !hash_equal(&record.entry.key, &search->key) || !hash_equal(&record.entry.id, &look->id)) {
        log_info("%s sent a cached result that is damaged, or not signed by its publisher", name);
    } else if (!vault_shuns(exchange->vault, &record.header.signer) &&
               vault_admits(exchange->vault, &record.entry) &&
               search->callbacks->found(search->context, &record.entry, name)) {
        if (vault_share(exchange->vault, &record, true) && exchange_keeps(exchange))
            spread_note_holder(exchange, &(struct holding){search->key, look->id}, exchange->self);
        search_end(search, false);
    }
    buf_free(&look->record);
}

static void try_own_result(struct search *search, struct span manifest, const struct hash *id)
{
    struct exchange *exchange = search->exchange;
    struct buf sealed = {0};
    struct public_key signer;
    if (vault_fetch_signed(exchange->vault, &search->key, id, &sealed, &signer) &&
        search->callbacks->found(search->context,
                                 &(struct cached){.key = search->key,
                                                  .id = *id,
                                                  .manifest = manifest,
                                                  .sealed = buf_span(&sealed),
                                                  .signer = signer},
                                 exchange->credentials->name))
        search_end(search, false);
    buf_free(&sealed);
}

static bool try_own_manifest(void *context, struct span manifest)
{
    struct search *search = context;
    struct hash id;
    if (search->callbacks->check(search->context, manifest, &id) && !search->is_ended)
        try_own_result(search, manifest, &id);
    return search->is_ended;
}

static void follow_clue(struct search *search)
{
    struct look *look = &search->look;
    struct clue *clue = &look->clues.items[look->checked++];
    look->sources = (struct queue_of_nodes){0};
    if (search->callbacks->check(search->context, buf_span(&clue->manifest), &look->id)) {
        search_note_node(&look->sources, &clue->from);
        note_known_holders(search, &look->sources, &look->id);
        for (size_t i = 0; i < look->keepers; i++)
            search_note_node(&look->sources, &look->informants.ids[i]);
    }
    buf_free(&clue->manifest);
}

static void look_again(struct search *search)
{
    search->must_wait = search->is_woken = false;
    search_clear_look(search);
    search->gives_up_at = uv_now(search->exchange->loop) + search->exchange->claim_ms;
    if (!vault_each_manifest(search->exchange->vault, &search->key, try_own_manifest, search))
        search_begin_look(search, false);
}

/* Says whether there may be another to take at once. */
static bool take_step(struct search *search)
{
    struct look *look = &search->look;
    if (look->sources.awaited)
        return false;
    if (look->record.size) {
        try_record(search);
    } else if (look->sources.asked < look->sources.count) {
        ask_next(search, &look->sources, &look->id, false);
    } else if (look->checked < look->clues.count) {
        follow_clue(search);
    } else if (look->informants.awaited) {
        return false;
    } else if (look->informants.asked < look->informants.count) {
        while (look->informants.asked < look->informants.count)
            ask_next(search, &look->informants, NULL, false);
    } else if (search->must_wait) {
        if (!search->is_woken)
            return false;
        look_again(search);
    } else {
        search->has_missed = true;
        search_clear_look(search);
        search->callbacks->missed(search->context);
    }
    return true;
}

void search_step(struct search *search)
{
    while (!search->is_ended && !search->has_missed && take_step(search))
        continue;
}
