/* Single flight. A key's first index node notes who is running it, and wakes those who wait. */
#include <stdlib.h>
#include <string.h>

#include "node/io/send.h"
#include "node/remote_cache/state.h"

struct flight {
    LIST_ENTRY(flight) link;
    struct hash key;
    VEC(struct flight_waiter) waiters; /* the claimant, unless it has left; then those who wait */
    bool has_runner, is_inherited;
    uint64_t ends_at;
};

static struct span key_span(const struct hash *key)
{
    return span_of(key, sizeof *key);
}

static void wake(struct remote_cache *cache, struct flight_waiter waiter, bool runs_next)
{
    if (waiter.conn)
        SEND(waiter.conn->channel, cache_wake, .lookup = waiter.number, .runs_next = runs_next);
    else
        remote_lookups_wake(cache, waiter.number, runs_next);
}

static void remove_waiter(struct remote_cache *cache, struct flight *flight, size_t place)
{
    struct flight_waiter *waiter = &flight->waiters.items[place];
    if (waiter->conn)
        waiter->conn->claims--;
    cache->waiters--;
    memmove(waiter, waiter + 1, (--flight->waiters.count - place) * sizeof *waiter);
    flight->has_runner &= place > 0;
}

static void end_flight(struct remote_cache *cache, struct flight *flight)
{
    for (size_t i = flight->waiters.count; i--;) {
        if (i || !flight->has_runner)
            wake(cache, flight->waiters.items[i], false);
        remove_waiter(cache, flight, i);
    }
    hashmap_remove(&cache->flights_by_key, key_span(&flight->key));
    LIST_REMOVE(flight, link);
    free(flight->waiters.items);
    free(flight);
}

/* Only once: a task that fails, or cannot be cached, must not run on each PC in turn. */
static void hand_on(struct remote_cache *cache, struct flight *flight)
{
    if (!flight->waiters.count || flight->is_inherited) {
        end_flight(cache, flight);
        return;
    }
    flight->has_runner = flight->is_inherited = true;
    flight->ends_at = uv_now(cache->loop) + cache->flight_ms;
    wake(cache, flight->waiters.items[0], true);
}

bool single_flight_enter(struct remote_cache *cache, const struct hash *key,
                         struct flight_waiter waiter)
{
    if (cache->waiters + cache->flights_by_key.count >= LIMIT_FLIGHTS ||
        (waiter.conn && waiter.conn->claims >= LIMIT_FLIGHTS_PER_PEER))
        return false;
    struct flight *flight = hashmap_get(&cache->flights_by_key, key_span(key));
    bool is_busy = flight;
    if (!flight) {
        flight = mem_new(sizeof *flight);
        *flight = (struct flight){
            .key = *key, .has_runner = true, .ends_at = uv_now(cache->loop) + cache->flight_ms};
        hashmap_put(&cache->flights_by_key, key_span(key), flight);
        LIST_INSERT_HEAD(&cache->claims, flight, link);
    }
    VEC_PUSH(flight->waiters, waiter);
    cache->waiters++;
    if (waiter.conn)
        waiter.conn->claims++;
    return is_busy;
}

void single_flight_leave(struct remote_cache *cache, const struct hash *key,
                         struct flight_waiter waiter, bool is_published)
{
    struct flight *flight = hashmap_get(&cache->flights_by_key, key_span(key));
    for (size_t i = 0; flight && i < flight->waiters.count; i++) {
        if (flight->waiters.items[i].conn != waiter.conn ||
            flight->waiters.items[i].number != waiter.number)
            continue;
        bool was_runner = !i && flight->has_runner;
        remove_waiter(cache, flight, i);
        if (was_runner && is_published)
            flight->ends_at = MIN_OF(flight->ends_at, uv_now(cache->loop) + CACHE_GRACE_MS);
        else if (was_runner)
            hand_on(cache, flight);
        return;
    }
}

void single_flight_settle(struct remote_cache *cache, const struct hash *key)
{
    struct flight *flight = hashmap_get(&cache->flights_by_key, key_span(key));
    if (flight)
        end_flight(cache, flight);
}

void single_flight_drop_conn(struct remote_cache *cache, const struct cache_conn *conn)
{
    for (struct flight *flight = LIST_FIRST(&cache->claims), *next; flight && conn->claims;
         flight = next) {
        next = LIST_NEXT(flight, link);
        bool had_runner = flight->has_runner;
        for (size_t i = flight->waiters.count; i--;)
            if (flight->waiters.items[i].conn == conn)
                remove_waiter(cache, flight, i);
        if (had_runner && !flight->has_runner)
            hand_on(cache, flight);
    }
}

static void end_flights(struct remote_cache *cache, uint64_t due_by)
{
    for (struct flight *flight = LIST_FIRST(&cache->claims), *next; flight; flight = next) {
        next = LIST_NEXT(flight, link);
        if (flight->ends_at <= due_by)
            end_flight(cache, flight);
    }
}

void single_flight_tick(struct remote_cache *cache)
{
    end_flights(cache, uv_now(cache->loop));
}

void single_flight_free(struct remote_cache *cache)
{
    end_flights(cache, UINT64_MAX);
    hashmap_free(&cache->flights_by_key, NULL);
}
