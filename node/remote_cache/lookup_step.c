/* A lookup asks the key's index nodes for manifests, and fetches the result that each leads to,
 * from one node at a time. Only if those fail does it ask the replicas whom the index nodes named.
 */
#include <stdlib.h>

#include "base/log.h"
#include "node/remote_cache/lookup_state.h"

void node_queue_add(struct node_queue *nodes, const struct node_id *id)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (node_id_equal(&nodes->ids[i], id))
            return;
    if (nodes->count < LOOKUP_MOST_NODES)
        nodes->ids[nodes->count++] = *id;
}

static void note_known_replicas(struct remote_lookup *lookup, struct node_queue *nodes,
                                const struct hash *id)
{
    struct node_id replicas[CACHE_REPLICAS];
    size_t count = cache_peers_storing(lookup->cache, location_tag_of(&lookup->key, id), replicas);
    for (size_t i = 0; i < count; i++)
        node_queue_add(nodes, &replicas[i]);
}

/* Explored nodes keep what they ran, but announce it to nobody. */
static void note_remote_nodes(const struct remote_cache *cache, struct node_queue *nodes)
{
    for (size_t i = 0; i < cache->peers.count && nodes->count < LOOKUP_MOST_NODES / 2; i++) {
        const struct cache_peer *peer = cache->peers.items[i];
        if (peer && address_is_tunnel(&peer->address) && cache_peer_is_usable(peer))
            node_queue_add(nodes, &peer->id);
    }
}

/* For the result `id`, or with NULL for manifests. Says whether an answer is now awaited. */
static bool ask_next(struct remote_lookup *lookup, struct node_queue *nodes, const struct hash *id,
                     bool claims)
{
    struct remote_cache *cache = lookup->cache;
    size_t place = nodes->asked++;
    struct cache_peer *peer = cache_peer_find(cache, &nodes->ids[place]);
    if (!cache->asks || !peer || peer == cache->self || !cache_peer_is_usable(peer))
        return false;
    struct buf message = {0};
    if (id)
        WIRE_BEGIN(&message, cache_fetch, .lookup = lookup->number, .key = lookup->key, .id = *id);
    else
        WIRE_BEGIN(&message, cache_look, .lookup = lookup->number, .key = lookup->key,
                   .claim = claims);
    if (!cache_client_request(peer, &message))
        return false;
    nodes->awaited |= 1U << place;
    return true;
}

void remote_lookup_clear(struct remote_lookup *lookup)
{
    struct lookup_attempt *attempt = &lookup->attempt;
    for (size_t i = 0; i < attempt->candidates.count; i++)
        buf_free(&attempt->candidates.items[i].manifest);
    free(attempt->candidates.items);
    buf_free(&attempt->record);
    *attempt = (struct lookup_attempt){0};
}

void remote_lookup_begin(struct remote_lookup *lookup, bool claims)
{
    struct remote_cache *cache = lookup->cache;
    struct lookup_attempt *attempt = &lookup->attempt;
    struct cache_peer *index_nodes[CACHE_INDEX_NODES];
    attempt->index_nodes = cache->asks ? cache_peers_indexing(cache, &lookup->key, index_nodes) : 0;
    bool is_claimed_away = false;
    for (size_t i = 0; i < attempt->index_nodes; i++) {
        node_queue_add(&attempt->manifest_sources, &index_nodes[i]->id);
        if (ask_next(lookup, &attempt->manifest_sources, NULL, claims && !i) && claims && !i)
            is_claimed_away = true;
    }
    note_known_replicas(lookup, &attempt->manifest_sources, NULL);
    note_remote_nodes(cache, &attempt->manifest_sources);
    if (!claims)
        return;
    lookup->is_in_flight = true;
    lookup->coordinator = is_claimed_away ? attempt->manifest_sources.ids[0] : cache->self->id;
    if (!is_claimed_away)
        lookup->must_wait =
            single_flight_enter(cache, &lookup->key, (struct flight_waiter){NULL, lookup->number});
}

static void try_record(struct remote_lookup *lookup)
{
    struct remote_cache *cache = lookup->cache;
    struct lookup_attempt *attempt = &lookup->attempt;
    const struct cache_peer *from =
        cache_peer_find(cache, &attempt->sources.ids[attempt->sources.asked - 1]);
    const char *name = from ? from->name : "a peer";
    struct cache_record record;
    if (!cache_record_parse(&record, buf_span(&attempt->record)) ||
        !cache_record_is_signed(&record) || !hash_equal(&record.entry.key, &lookup->key) ||
        !hash_equal(&record.entry.id, &attempt->id)) {
        log_info("%s sent a cached result that is damaged, or not signed by its publisher", name);
    } else if (!storage_blocks(cache->storage, &record.header.signer) &&
               storage_admits(cache->storage, &record.entry) &&
               lookup->callbacks->found(lookup->context, &record.entry, name)) {
        if (storage_share(cache->storage, &record, true) && remote_cache_is_serving(cache))
            replication_note_replica(cache, &(struct result_name){lookup->key, attempt->id},
                                     cache->self);
        remote_lookup_end(lookup, false);
    }
    buf_free(&attempt->record);
}

static void try_own_result(struct remote_lookup *lookup, struct span manifest,
                           const struct hash *id)
{
    struct remote_cache *cache = lookup->cache;
    struct buf sealed = {0};
    struct public_key signer;
    if (storage_fetch(cache->storage, &lookup->key, id, &sealed, &signer) &&
        lookup->callbacks->found(lookup->context,
                                 &(struct cache_entry){.key = lookup->key,
                                                       .id = *id,
                                                       .manifest = manifest,
                                                       .sealed = buf_span(&sealed),
                                                       .signer = signer},
                                 cache->credentials->name))
        remote_lookup_end(lookup, false);
    buf_free(&sealed);
}

static bool try_own_manifest(void *context, struct span manifest)
{
    struct remote_lookup *lookup = context;
    struct hash id;
    if (lookup->callbacks->check(lookup->context, manifest, &id) && !lookup->is_ended)
        try_own_result(lookup, manifest, &id);
    return lookup->is_ended;
}

static void follow_candidate(struct remote_lookup *lookup)
{
    struct lookup_attempt *attempt = &lookup->attempt;
    struct manifest_candidate *candidate = &attempt->candidates.items[attempt->checked++];
    attempt->sources = (struct node_queue){0};
    if (lookup->callbacks->check(lookup->context, buf_span(&candidate->manifest), &attempt->id)) {
        node_queue_add(&attempt->sources, &candidate->from);
        note_known_replicas(lookup, &attempt->sources, &attempt->id);
        for (size_t i = 0; i < attempt->index_nodes; i++)
            node_queue_add(&attempt->sources, &attempt->manifest_sources.ids[i]);
    }
    buf_free(&candidate->manifest);
}

static void look_again(struct remote_lookup *lookup)
{
    lookup->must_wait = lookup->is_woken = false;
    remote_lookup_clear(lookup);
    lookup->gives_up_at = uv_now(lookup->cache->loop) + lookup->cache->flight_ms;
    if (!storage_each_manifest(lookup->cache->storage, &lookup->key, try_own_manifest, lookup))
        remote_lookup_begin(lookup, false);
}

/* Says whether there may be another to take at once. */
static bool take_step(struct remote_lookup *lookup)
{
    struct lookup_attempt *attempt = &lookup->attempt;
    if (attempt->sources.awaited)
        return false;
    if (attempt->record.size) {
        try_record(lookup);
    } else if (attempt->sources.asked < attempt->sources.count) {
        ask_next(lookup, &attempt->sources, &attempt->id, false);
    } else if (attempt->checked < attempt->candidates.count) {
        follow_candidate(lookup);
    } else if (attempt->manifest_sources.awaited) {
        return false;
    } else if (attempt->manifest_sources.asked < attempt->manifest_sources.count) {
        while (attempt->manifest_sources.asked < attempt->manifest_sources.count)
            ask_next(lookup, &attempt->manifest_sources, NULL, false);
    } else if (lookup->must_wait) {
        if (!lookup->is_woken)
            return false;
        look_again(lookup);
    } else {
        lookup->has_missed = true;
        remote_lookup_clear(lookup);
        lookup->callbacks->missed(lookup->context);
    }
    return true;
}

void remote_lookup_step(struct remote_lookup *lookup)
{
    while (!lookup->is_ended && !lookup->has_missed && take_step(lookup))
        continue;
}
