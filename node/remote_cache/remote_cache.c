#include <stdlib.h>

#include "node/remote_cache/state.h"

#define TICK_MS 1000
#define HURRIED_MS 20
#define SAVE_COUNTS_MS 5000
#define FIRST_CAP (2 * (uint64_t)GIB)

static void save_counts(struct remote_cache *cache)
{
    if (cache->save_counts_at)
        storage_write_counts(cache->storage, &cache->counts);
    cache->save_counts_at = 0;
}

static void on_tick(uv_timer_t *tick)
{
    struct remote_cache *cache = tick->data;
    cache->is_hurried = false;
    single_flight_tick(cache);
    remote_lookups_tick(cache);
    cache_peers_tick(cache);
    cache_server_tick(cache);
    if (uv_now(cache->loop) >= cache->save_counts_at)
        save_counts(cache);
    bool has_more_to_evict = storage_evict_step(cache->storage);
    if (replication_step(cache) || has_more_to_evict)
        remote_cache_hurry(cache);
}

void remote_cache_hurry(struct remote_cache *cache)
{
    if (!cache->is_hurried)
        uv_timer_start(&cache->tick, on_tick, HURRIED_MS, TICK_MS);
    cache->is_hurried = true;
}

struct remote_cache *remote_cache_open(uv_loop_t *loop,
                                       const struct channel_credentials *credentials,
                                       const char *local_dir)
{
    struct remote_cache *cache = mem_new(sizeof *cache);
    cache->loop = loop;
    cache->credentials = credentials;
    cache->storage = storage_open(local_dir, FIRST_CAP);
    cache->counts = storage_read_counts(cache->storage);
    location_index_start(&cache->locations, local_dir);
    cache->flight_ms = CACHE_FLIGHT_MS;
    cache->self = cache_peer_meet(cache, &credentials->identity->id);
    TAILQ_INIT(&cache->ready);
    uv_timer_init(loop, &cache->tick);
    uv_timer_init(loop, &cache->watch);
    uv_idle_init(loop, &cache->pump);
    cache->tick.data = cache->watch.data = cache->pump.data = cache;
    cache->open_handles = 3;
    uv_timer_start(&cache->tick, on_tick, TICK_MS, TICK_MS);
    return cache;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct remote_cache *cache = handle->data;
    if (!--cache->open_handles)
        free(cache);
}

void remote_cache_close(struct remote_cache *cache)
{
    cache_server_close(cache, NULL);
    replication_stop(cache);
    single_flight_free(cache);
    cache_peers_free(cache);
    location_index_end(&cache->locations);
    save_counts(cache);
    storage_close(cache->storage);
    free(cache->conns.items);
    hashmap_free(&cache->lookups_by_number, NULL);
    uv_close((uv_handle_t *)&cache->tick, on_handle_closed);
    uv_close((uv_handle_t *)&cache->watch, on_handle_closed);
    uv_close((uv_handle_t *)&cache->pump, on_handle_closed);
}

struct local_storage *remote_cache_storage(struct remote_cache *cache)
{
    return cache->storage;
}

bool remote_cache_is_serving(const struct remote_cache *cache)
{
    return cache->serves && cache->credentials->key;
}

static void close_channels(struct remote_cache *cache)
{
    for (size_t i = 0; i < cache->peers.count; i++) {
        struct cache_peer *peer = cache->peers.items[i];
        if (peer) {
            cache_client_close(peer);
            peer->ping_at = 0;
        }
    }
    replication_stop(cache);
    cache->replication.refresh_at = 0;
    remote_cache_hurry(cache);
}

void remote_cache_disconnect(struct remote_cache *cache)
{
    cache_server_close(cache, NULL);
    close_channels(cache);
}

void remote_cache_allow(struct remote_cache *cache, bool asks, bool serves)
{
    if (asks == cache->asks && serves == cache->serves)
        return;
    cache->asks = asks;
    cache->serves = serves;
    if (!serves)
        cache_server_close(cache, NULL);
    close_channels(cache);
}

void remote_cache_block(struct remote_cache *cache, const struct node_id *signer)
{
    storage_block(cache->storage, signer);
    remote_cache_hurry(cache);
}

void remote_cache_publish(struct remote_cache *cache, const struct cache_entry *entry)
{
    struct cache_record record;
    struct buf backing = {0};
    /* What is made while the mesh is switched off, as in an exam, stays here afterwards too. */
    if (!remote_cache_is_serving(cache))
        storage_keep(cache->storage, entry);
    else if (cache_record_make(&record, entry, cache->credentials->identity, &backing) &&
             storage_share(cache->storage, &record, true))
        replication_result(cache, &(struct result_name){entry->key, entry->id}, true);
    buf_free(&backing);
    single_flight_settle(cache, &entry->key);
}

void remote_cache_count(struct remote_cache *cache, enum cache_event event)
{
    cache->counts.hits_here += event == CACHE_HIT_HERE;
    cache->counts.hits_on_peers += event == CACHE_HIT_ON_PEER;
    cache->counts.misses += event == CACHE_MISS;
    if (!cache->save_counts_at)
        cache->save_counts_at = uv_now(cache->loop) + SAVE_COUNTS_MS;
}

struct storage_counts remote_cache_counts(const struct remote_cache *cache)
{
    return cache->counts;
}
