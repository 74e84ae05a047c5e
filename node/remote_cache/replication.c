/* Keeps results findable. When members come or go, this node announces what it holds to whoever has
 * become an index node of it. Once the others have had time to do the same, it offers each result
 * to an index node, which takes a copy if it knows of no other replica. */
#include <stdlib.h>
#include <string.h>

#include "node/remote_cache/state.h"

#define DEBOUNCE_MS 250
#define MOST_DELAY_MS 2000
#define SETTLE_MS 1500
/* Makes up for announcements that were lost, or that an index node had no space for. */
#define REFRESH_MS ((uint64_t)30 * 60 * 1000)
#define FILES_PER_STEP 512
#define REPAIRS_PER_STEP 2
#define BATCH_SIZE (4 * KIB)

void replication_note_replica(struct remote_cache *cache, const struct result_name *result,
                              const struct cache_peer *replica)
{
    location_index_add(&cache->locations, location_tag_of(&result->key, NULL), replica->number);
    location_index_add(&cache->locations, location_tag_of(&result->key, &result->id),
                       replica->number);
}

static void append_tags(struct buf *tags, const struct result_name *result)
{
    location_tag_append(tags, location_tag_of(&result->key, NULL));
    location_tag_append(tags, location_tag_of(&result->key, &result->id));
}

static bool send_tags(struct cache_peer *index_node, unsigned type, struct buf *tags)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, type);
    WIRE_PUT(&out, cache_tags, .tags = buf_span(tags));
    buf_free(tags);
    return cache_client_request(index_node, &message);
}

/* A new result is named in full, which ends the claim on its key. */
static void announce_now(struct cache_peer *index_node, const struct result_name *result,
                         bool is_new)
{
    struct buf message = {0};
    if (is_new) {
        WIRE_BEGIN(&message, cache_announce, .key = result->key, .id = result->id);
        cache_client_request(index_node, &message);
    } else {
        append_tags(&message, result);
        send_tags(index_node, CACHE_ANNOUNCE, &message);
    }
}

/* Where the second copy belongs: on the best index node but this node. */
static struct cache_peer *partner_among(const struct remote_cache *cache,
                                        struct cache_peer **index_nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (index_nodes[i] != cache->self)
            return index_nodes[i];
    return NULL;
}

void replication_result(struct remote_cache *cache, const struct result_name *result, bool is_new)
{
    struct cache_peer *index_nodes[CACHE_INDEX_NODES];
    size_t count = cache_peers_indexing(cache, &result->key, index_nodes);
    struct cache_peer *partner = partner_among(cache, index_nodes, count);
    if (partner && is_new)
        cache_client_push(partner,
                          &(struct cache_transfer_item){.key = result->key, .id = result->id});
    for (size_t i = 0; partner && i < count; i++) {
        if (index_nodes[i] == cache->self)
            replication_note_replica(cache, result, cache->self);
        else
            announce_now(index_nodes[i], result, is_new);
    }
}

void replication_peer_changed(struct cache_peer *peer)
{
    struct replication *replication = &peer->cache->replication;
    uint64_t now = uv_now(peer->cache->loop);
    if (cache_peer_is_usable(peer))
        peer->is_owed_news = true;
    else
        replication->departures++;
    if (!replication->is_due)
        replication->due_since = now;
    replication->is_due = true;
    replication->due_at = MIN_OF(now + DEBOUNCE_MS, replication->due_since + MOST_DELAY_MS);
    remote_cache_hurry(peer->cache);
}

/* Rounds */

static void send_offer(struct cache_peer *index_node)
{
    struct buf tags = {0};
    struct result_name result;
    for (size_t at = 0; at < index_node->batch.size; at += sizeof result) {
        memcpy(&result, index_node->batch.data + at, sizeof result);
        location_tag_append(&tags, location_tag_of(&result.key, &result.id));
    }
    index_node->is_offer_out = send_tags(index_node, CACHE_OFFER, &tags);
    if (!index_node->is_offer_out)
        buf_free(&index_node->batch);
}

void replication_hear_want(struct cache_peer *from, const wire_value *message)
{
    const wire_value *places = WIRE_READ(cache_want, message).places;
    size_t offered = from->batch.size / sizeof(struct result_name);
    if (!from->is_offer_out)
        return;
    for (size_t i = 0; i < MIN_OF(wire_count(places), offered); i++) {
        uint64_t place = wire_as_uint(wire_at(places, i));
        struct replica_repair repair = {.to = from->id};
        if (place >= offered || from->cache->replication.repairs.count >= LIMIT_CACHE_QUEUE)
            continue;
        memcpy(&repair.result, from->batch.data + place * sizeof repair.result,
               sizeof repair.result);
        VEC_PUSH(from->cache->replication.repairs, repair);
    }
    from->is_offer_out = false;
    buf_free(&from->batch);
}

static void send_batches(struct remote_cache *cache, size_t least)
{
    for (size_t i = 0; i < cache->peers.count; i++) {
        struct cache_peer *index_node = cache->peers.items[i];
        if (!index_node || index_node->batch.size < least)
            continue;
        if (!cache_peer_is_usable(index_node))
            buf_free(&index_node->batch);
        else if (cache->replication.phase == REPLICATION_OFFERS)
            send_offer(index_node);
        else
            send_tags(index_node, CACHE_ANNOUNCE, &index_node->batch);
    }
}

static void add_to_batches(struct remote_cache *cache, const struct result_name *result)
{
    struct cache_peer *index_nodes[CACHE_INDEX_NODES];
    size_t count = cache_peers_indexing(cache, &result->key, index_nodes);
    struct cache_peer *partner = partner_among(cache, index_nodes, count);
    if (cache->replication.phase == REPLICATION_OFFERS) {
        if (partner)
            buf_append(&partner->batch, result, sizeof *result);
        return;
    }
    for (size_t rank = 0; rank < count; rank++) {
        if (index_nodes[rank] == cache->self)
            replication_note_replica(cache, result, cache->self);
        else if (index_nodes[rank]->gets_news || rank >= cache->replication.first_new_rank)
            append_tags(&index_nodes[rank]->batch, result);
    }
}

static void list_some(struct remote_cache *cache)
{
    struct replication *replication = &cache->replication;
    struct result_name result;
    for (size_t i = 0; i < FILES_PER_STEP && replication->listing; i++) {
        int status = storage_list_next(replication->listing, &result.key, &result.id);
        if (status > 0)
            add_to_batches(cache, &result);
        if (status < 0) {
            storage_list_end(replication->listing);
            replication->listing = NULL;
        }
    }
    send_batches(cache, replication->listing ? BATCH_SIZE : 1);
}

void replication_stop(struct remote_cache *cache)
{
    struct replication *replication = &cache->replication;
    storage_list_end(replication->listing);
    replication->listing = NULL;
    free(replication->repairs.items);
    memset(&replication->repairs, 0, sizeof replication->repairs);
    for (size_t i = 0; i < cache->peers.count; i++) {
        struct cache_peer *index_node = cache->peers.items[i];
        if (index_node) {
            index_node->is_offer_out = false;
            buf_free(&index_node->batch);
        }
    }
    replication->phase = REPLICATION_IDLE;
}

/* Each departure moves one more node into the last places among a key's index nodes. */
static void start_round(struct remote_cache *cache, bool is_refresh)
{
    struct replication *replication = &cache->replication;
    bool has_company = false;
    replication_stop(cache);
    for (size_t i = 0; i < cache->peers.count; i++) {
        struct cache_peer *index_node = cache->peers.items[i];
        if (!index_node || index_node == cache->self)
            continue;
        index_node->gets_news = index_node->is_owed_news || is_refresh;
        index_node->is_owed_news = false;
        has_company |= cache_peer_is_usable(index_node);
    }
    replication->first_new_rank =
        CACHE_INDEX_NODES - MIN_OF(replication->departures, CACHE_INDEX_NODES);
    replication->departures = 0;
    replication->is_due = false;
    if (is_refresh)
        replication->refresh_at = uv_now(cache->loop) + REFRESH_MS;
    if (has_company && (replication->listing = storage_list(cache->storage)))
        replication->phase = REPLICATION_ANNOUNCES;
}

static bool awaits_want(const struct remote_cache *cache)
{
    for (size_t i = 0; i < cache->peers.count; i++)
        if (cache->peers.items[i] && cache->peers.items[i]->is_offer_out)
            return true;
    return false;
}

/* A repair waits until its connection has nothing else to carry. */
static void repair_some(struct remote_cache *cache)
{
    struct replication *replication = &cache->replication;
    for (size_t i = 0; i < REPAIRS_PER_STEP && replication->repairs.count; i++) {
        const struct replica_repair *repair =
            &replication->repairs.items[replication->repairs.count - 1];
        struct cache_peer *index_node = cache_peer_find(cache, &repair->to);
        if (index_node && cache_peer_is_usable(index_node)) {
            if (cache_transfer_is_busy(&index_node->transfer) ||
                index_node->replies_owed >= REPAIRS_PER_STEP)
                return;
            cache_client_push(index_node, &(struct cache_transfer_item){.key = repair->result.key,
                                                                        .id = repair->result.id});
        }
        replication->repairs.count--;
    }
}

static void offer_some(struct remote_cache *cache)
{
    if (cache->replication.repairs.count)
        repair_some(cache);
    else if (awaits_want(cache))
        return;
    else if (cache->replication.listing)
        list_some(cache);
    else
        replication_stop(cache);
}

bool replication_step(struct remote_cache *cache)
{
    struct replication *replication = &cache->replication;
    uint64_t now = uv_now(cache->loop);
    if (!remote_cache_is_serving(cache))
        return false;
    if (replication->phase == REPLICATION_ANNOUNCES) {
        list_some(cache);
        replication->offers_at = now + SETTLE_MS;
        if (!replication->listing)
            replication->phase = REPLICATION_SETTLES;
    } else if (replication->is_due ||
               (replication->phase == REPLICATION_IDLE && now >= replication->refresh_at)) {
        if (now >= replication->due_at)
            start_round(cache, now >= replication->refresh_at);
    } else if (replication->phase == REPLICATION_SETTLES && now >= replication->offers_at) {
        replication->listing = storage_list(cache->storage);
        replication->phase = REPLICATION_OFFERS;
    } else if (replication->phase == REPLICATION_OFFERS) {
        offer_some(cache);
    }
    return replication->is_due || replication->phase != REPLICATION_IDLE;
}
