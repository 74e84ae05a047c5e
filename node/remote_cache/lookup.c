/* A lookup's life, and the events in it. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "node/io/send.h"
#include "node/remote_cache/lookup_state.h"

/* Checking a manifest may take milliseconds, and hundreds may arrive at once. */
#define PUMP_MS 5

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
    remote_lookup_clear(lookup);
    free(lookup);
}

static void unready(struct remote_lookup *lookup)
{
    if (lookup->is_ready)
        TAILQ_REMOVE(&lookup->cache->ready, lookup, ready_link);
    lookup->is_ready = false;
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
        remote_lookup_step(lookup);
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
    remote_lookup_begin(lookup, claims);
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
    unready(lookup);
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

/* Whatever its peers do, a lookup comes to an end. */
static void give_up(struct remote_lookup *lookup)
{
    leave_flight(lookup, false);
    lookup->is_woken = true;
    remote_lookup_clear(lookup);
    make_ready(lookup);
}

void remote_lookups_tick(struct remote_cache *cache)
{
    uint64_t now = uv_now(cache->loop);
    for (struct remote_lookup *lookup = LIST_FIRST(&cache->lookups); lookup;
         lookup = LIST_NEXT(lookup, link)) {
        struct cache_peer *coordinator = cache_peer_find(cache, &lookup->coordinator);
        if (now >= lookup->gives_up_at)
            give_up(lookup);
        else if (lookup->is_in_flight && coordinator)
            cache_client_keep_alive(
                coordinator); /* the claim lasts only as long as the connection */
    }
}
