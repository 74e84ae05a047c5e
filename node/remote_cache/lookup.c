/* A lookup asks the key's index nodes for manifests, and fetches the result that each leads to,
 * from one node at a time. Only if those fail does it ask the replicas that they named.
 * Events only note what happened. The steps, and with them the callbacks, run from the loop. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "node/io/send.h"
#include "node/remote_cache/state.h"

/* Checking a manifest may take milliseconds, and hundreds may arrive at once. */
#define PUMP_MS 5
#define LOOKUP_MOST_NODES 24
#define LOOKUP_MOST_MANIFESTS 48

/* Nodes to ask, each once, in this order. */
struct node_queue {
    struct node_id ids[LOOKUP_MOST_NODES];
    size_t count, asked;
    uint32_t awaited; /* a bit for each that owes an answer */
};

struct manifest_candidate {
    struct hash hash;
    struct buf manifest; /* empty once it is checked */
    struct node_id from;
};

/* One attempt to find the result. There is a second after a wait. */
struct lookup_attempt {
    struct node_queue manifest_sources; /* the index nodes, then the replicas that they name */
    size_t index_nodes;
    VEC(struct manifest_candidate) candidates;
    size_t checked, candidate_bytes;
    struct hash id;
    struct node_queue sources; /* for the result with that id */
    struct buf record;         /* from the last of them that was asked */
};

struct remote_lookup {
    struct remote_cache *cache;
    LIST_ENTRY(remote_lookup) link;
    TAILQ_ENTRY(remote_lookup) ready_link;
    bool is_ready, is_stepping, is_ended;
    uint64_t number, gives_up_at;
    struct hash key;
    const struct remote_lookup_callbacks *callbacks;
    void *context;

    struct lookup_attempt attempt;
    struct node_id coordinator; /* the index node that has the claim */
    bool is_in_flight;          /* the coordinator knows of this lookup */
    bool must_wait, is_woken, has_missed;
};

/* Steps */

static void node_queue_add(struct node_queue *nodes, const struct node_id *id)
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

static void clear_attempt(struct remote_lookup *lookup)
{
    struct lookup_attempt *attempt = &lookup->attempt;
    for (size_t i = 0; i < attempt->candidates.count; i++)
        buf_free(&attempt->candidates.items[i].manifest);
    free(attempt->candidates.items);
    buf_free(&attempt->record);
    *attempt = (struct lookup_attempt){0};
}

static void begin_attempt(struct remote_lookup *lookup, bool claims)
{
    struct remote_cache *cache = lookup->cache;
    struct lookup_attempt *attempt = &lookup->attempt;
    struct cache_peer *index_nodes[CACHE_INDEX_NODES];
    attempt->index_nodes = cache->asks ? cache_peers_indexing(cache, &lookup->key, index_nodes) : 0;
    bool is_claimed_away = false;
    for (size_t i = 0; i < attempt->index_nodes; i++) {
        node_queue_add(&attempt->manifest_sources, &index_nodes[i]->id);
        bool claims_here = claims && !i;
        if (ask_next(lookup, &attempt->manifest_sources, NULL, claims_here))
            is_claimed_away |= claims_here;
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

static bool try_own_result(struct remote_lookup *lookup, struct span manifest,
                           const struct hash *id)
{
    struct remote_cache *cache = lookup->cache;
    struct buf sealed = {0};
    struct cache_entry entry = {.key = lookup->key, .id = *id, .manifest = manifest};
    bool is_found = storage_fetch(cache->storage, &lookup->key, id, &sealed, &entry.signer);
    entry.sealed = buf_span(&sealed);
    if (is_found)
        is_found = lookup->callbacks->found(lookup->context, &entry, cache->credentials->name);
    buf_free(&sealed);
    return is_found;
}

/* Returns whether the lookup has ended, which its callbacks may also bring about. */
static bool try_own_manifest(void *context, struct span manifest)
{
    struct remote_lookup *lookup = context;
    struct hash id;
    bool holds = lookup->callbacks->check(lookup->context, manifest, &id) && !lookup->is_ended;
    if (!holds || !try_own_result(lookup, manifest, &id))
        return lookup->is_ended;
    remote_lookup_end(lookup, false);
    return true;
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
    clear_attempt(lookup);
    lookup->gives_up_at = uv_now(lookup->cache->loop) + lookup->cache->flight_ms;
    if (!storage_each_manifest(lookup->cache->storage, &lookup->key, try_own_manifest, lookup))
        begin_attempt(lookup, false);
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
        clear_attempt(lookup);
        lookup->callbacks->missed(lookup->context);
    }
    return true;
}

/* Events */

static struct span number_span(const uint64_t *number)
{
    return span_of(number, sizeof *number);
}

static struct remote_lookup *find(const struct remote_cache *cache, uint64_t number)
{
    return hashmap_get(&cache->lookups_by_number, number_span(&number));
}

static void release(struct remote_lookup *lookup)
{
    clear_attempt(lookup);
    free(lookup);
}

static void on_pump(uv_idle_t *pump)
{
    struct remote_cache *cache = pump->data;
    uint64_t until = clock_ms() + PUMP_MS;
    do {
        struct remote_lookup *lookup = TAILQ_FIRST(&cache->ready);
        if (!lookup)
            break;
        TAILQ_REMOVE(&cache->ready, lookup, ready_link);
        lookup->is_ready = false;
        lookup->is_stepping = true;
        while (!lookup->is_ended && !lookup->has_missed && take_step(lookup))
            continue;
        lookup->is_stepping = false;
        if (lookup->is_ended)
            release(lookup);
    } while (clock_ms() < until);
    if (TAILQ_EMPTY(&cache->ready))
        uv_idle_stop(pump);
}

static void make_ready(struct remote_lookup *lookup)
{
    if (lookup->is_ready || lookup->has_missed)
        return;
    lookup->is_ready = true;
    TAILQ_INSERT_TAIL(&lookup->cache->ready, lookup, ready_link);
    uv_idle_start(&lookup->cache->pump, on_pump);
}

struct remote_lookup *remote_lookup_start(struct remote_cache *cache, const struct hash *key,
                                          bool claims,
                                          const struct remote_lookup_callbacks *callbacks,
                                          void *context)
{
    struct remote_lookup *lookup = mem_new(sizeof *lookup);
    lookup->cache = cache;
    lookup->number = ++cache->last_lookup;
    lookup->gives_up_at = uv_now(cache->loop) + cache->flight_ms;
    lookup->key = *key;
    lookup->callbacks = callbacks;
    lookup->context = context;
    hashmap_put(&cache->lookups_by_number, number_span(&lookup->number), lookup);
    LIST_INSERT_HEAD(&cache->lookups, lookup, link);
    begin_attempt(lookup, claims);
    if (!lookup->attempt.manifest_sources.awaited)
        make_ready(lookup);
    return lookup;
}

static void leave_flight(struct remote_lookup *lookup, bool is_published)
{
    struct remote_cache *cache = lookup->cache;
    struct cache_peer *coordinator = cache_peer_find(cache, &lookup->coordinator);
    if (lookup->is_in_flight && coordinator == cache->self) {
        single_flight_leave(cache, &lookup->key, (struct flight_waiter){NULL, lookup->number},
                            is_published);
    } else if (lookup->is_in_flight && coordinator && coordinator->channel) {
        SEND(coordinator->channel, cache_end, .lookup = lookup->number, .key = lookup->key,
             .published = is_published);
    }
    lookup->is_in_flight = false;
}

void remote_lookup_end(struct remote_lookup *lookup, bool is_published)
{
    if (lookup->is_ended)
        return;
    lookup->is_ended = true;
    hashmap_remove(&lookup->cache->lookups_by_number, number_span(&lookup->number));
    LIST_REMOVE(lookup, link);
    if (lookup->is_ready)
        TAILQ_REMOVE(&lookup->cache->ready, lookup, ready_link);
    lookup->is_ready = false;
    leave_flight(lookup, is_published);
    if (!lookup->is_stepping)
        release(lookup);
}

/* Says whether an answer from that node was awaited; it no longer is. */
static bool tick_off(struct node_queue *nodes, const struct node_id *id)
{
    for (size_t i = 0; i < nodes->asked; i++) {
        if (nodes->awaited >> i & 1 && node_id_equal(&nodes->ids[i], id)) {
            nodes->awaited &= ~(1U << i);
            return true;
        }
    }
    return false;
}

static void note_replicas(struct node_queue *nodes, struct span replicas)
{
    struct node_id id;
    for (size_t i = 0; i < MIN_OF(replicas.size / sizeof id, CACHE_REPLICAS); i++) {
        memcpy(&id, replicas.data + i * sizeof id, sizeof id);
        node_queue_add(nodes, &id);
    }
}

static void note_candidate(struct lookup_attempt *attempt, struct span manifest,
                           const struct node_id *from)
{
    if (manifest.size > LIMIT_MANIFEST || attempt->candidates.count == LOOKUP_MOST_MANIFESTS ||
        attempt->candidate_bytes + manifest.size > 2 * LIMIT_MANIFEST_BYTES)
        return;
    struct manifest_candidate candidate = {.hash = hash_bytes(manifest), .from = *from};
    for (size_t i = 0; i < attempt->candidates.count; i++)
        if (hash_equal(&attempt->candidates.items[i].hash, &candidate.hash))
            return;
    buf_append(&candidate.manifest, manifest.data, manifest.size);
    attempt->candidate_bytes += manifest.size;
    VEC_PUSH(attempt->candidates, candidate);
}

static bool is_coordinator(const struct remote_lookup *lookup, const struct cache_peer *peer)
{
    return lookup->is_in_flight && node_id_equal(&lookup->coordinator, &peer->id);
}

static void wake(struct remote_lookup *lookup, bool runs_next)
{
    lookup->is_woken = true;
    lookup->is_in_flight = runs_next;
    make_ready(lookup);
}

void remote_lookups_hear(struct cache_peer *from, const wire_value *message)
{
    struct remote_lookup *lookup = find(from->cache, WIRE_READ(cache_reply, message).lookup);
    if (!lookup)
        return;
    struct lookup_attempt *attempt = &lookup->attempt;
    if (wire_type(message) == CACHE_WAKE && is_coordinator(lookup, from)) {
        wake(lookup, WIRE_READ(cache_wake, message).runs_next);
    } else if (wire_type(message) == CACHE_ABSENT && tick_off(&attempt->sources, &from->id)) {
        note_replicas(&attempt->sources, WIRE_READ(cache_absent, message).replicas);
    } else if (wire_type(message) == CACHE_MANIFESTS &&
               tick_off(&attempt->manifest_sources, &from->id)) {
        struct cache_manifests reply = WIRE_READ(cache_manifests, message);
        for (size_t i = 0; i < MIN_OF(wire_count(reply.manifests), LIMIT_MANIFESTS); i++)
            note_candidate(attempt, wire_as_bytes(wire_at(reply.manifests, i)), &from->id);
        note_replicas(&attempt->manifest_sources, reply.replicas);
        lookup->must_wait |= is_coordinator(lookup, from) && reply.busy;
    }
    make_ready(lookup);
}

void remote_lookups_take_record(struct cache_peer *from, uint64_t number, struct buf *record)
{
    struct remote_lookup *lookup = find(from->cache, number);
    if (lookup && tick_off(&lookup->attempt.sources, &from->id)) {
        lookup->attempt.record = *record;
        make_ready(lookup);
    } else {
        buf_free(record);
    }
}

void remote_lookups_wake(struct remote_cache *cache, uint64_t number, bool runs_next)
{
    struct remote_lookup *lookup = find(cache, number);
    if (lookup)
        wake(lookup, runs_next);
}

void remote_lookups_lose(const struct cache_peer *peer)
{
    for (struct remote_lookup *lookup = LIST_FIRST(&peer->cache->lookups); lookup;
         lookup = LIST_NEXT(lookup, link)) {
        if (tick_off(&lookup->attempt.manifest_sources, &peer->id))
            make_ready(lookup);
        if (tick_off(&lookup->attempt.sources, &peer->id))
            make_ready(lookup);
        if (is_coordinator(lookup, peer))
            wake(lookup, false);
    }
}

void remote_lookups_tick(struct remote_cache *cache)
{
    uint64_t now = uv_now(cache->loop);
    for (struct remote_lookup *lookup = LIST_FIRST(&cache->lookups); lookup;
         lookup = LIST_NEXT(lookup, link)) {
        struct cache_peer *coordinator = cache_peer_find(cache, &lookup->coordinator);
        if (now >= lookup->gives_up_at) { /* whatever its peers do, a lookup comes to an end */
            leave_flight(lookup, false);
            lookup->is_woken = true;
            clear_attempt(lookup);
            make_ready(lookup);
        } else if (lookup->is_in_flight && coordinator && coordinator->channel &&
                   now - coordinator->last_used >= CACHE_BEAT_MS) {
            cache_client_ping(
                coordinator); /* so that each end soon notices the loss of the other */
        }
    }
}
