/* What this node answers on the connections that others open to it. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "node/io/send.h"
#include "node/remote_cache/state.h"

/* The client closes an idle connection itself, well before this. */
#define ABANDONED_MS (CACHE_FLIGHT_MS + 3 * CACHE_IDLE_MS)

static void close_conn(struct cache_conn *conn)
{
    struct remote_cache *cache = conn->cache;
    single_flight_drop_conn(cache, conn);
    VEC_REMOVE(cache->conns, conn);
    channel_close(conn->channel);
    cache_transfer_end(cache, &conn->transfer);
    free(conn);
}

static struct span find_replicas(const struct remote_cache *cache, uint64_t tag,
                                 struct node_id replicas[CACHE_REPLICAS])
{
    return span_of(replicas, cache_peers_storing(cache, tag, replicas) * sizeof *replicas);
}

static bool put_manifest(void *context, struct span manifest)
{
    wire_put_bytes(context, NULL, manifest);
    return false;
}

static int answer_look(struct cache_conn *conn, const wire_value *message, struct err *err)
{
    struct remote_cache *cache = conn->cache;
    struct node_id replicas[CACHE_REPLICAS];
    struct cache_look look;
    struct buf reply = {0};
    if (!WIRE_READ_INTO(cache_look, message, &look))
        return err_set(err, "it named no key");
    bool is_busy = look.claim &&
                   single_flight_enter(cache, &look.key, (struct flight_waiter){conn, look.lookup});
    struct wire_out out =
        WIRE_BEGIN(&reply, cache_manifests, .lookup = look.lookup, .busy = is_busy,
                   .replicas = find_replicas(cache, location_tag_of(&look.key, NULL), replicas));
    struct wire_out manifests = wire_put_array(&out, WIRE_KEY(cache_manifests, manifests));
    storage_each_shared_manifest(cache->storage, &look.key, put_manifest, &manifests);
    send_and_free(conn->channel, &reply);
    return 0;
}

static void answer_absent(struct cache_conn *conn, const struct cache_transfer_item *item)
{
    struct node_id replicas[CACHE_REPLICAS];
    SEND(conn->channel, cache_absent, .lookup = item->number,
         .replicas = find_replicas(conn->cache, location_tag_of(&item->key, &item->id), replicas));
}

static void send_results(void *context)
{
    struct cache_conn *conn = context;
    struct cache_transfer_item lacked;
    for (enum cache_transfer_step step;
         (step = cache_transfer_send(conn->cache, &conn->transfer, conn->channel, &lacked));)
        if (step == TRANSFER_LACKS)
            answer_absent(conn, &lacked);
}

static int answer_fetch(struct cache_conn *conn, const wire_value *message, struct err *err)
{
    struct cache_fetch fetch;
    if (!WIRE_READ_INTO(cache_fetch, message, &fetch))
        return err_set(err, "it named no result");
    struct cache_transfer_item item = {fetch.lookup, fetch.key, fetch.id, .is_use = true};
    if (cache_transfer_add(&conn->transfer, &item))
        send_results(conn);
    else
        answer_absent(conn, &item);
    return 0;
}

static void take_announcement(struct cache_peer *replica, const wire_value *message)
{
    struct remote_cache *cache = replica->cache;
    struct span tags = WIRE_READ(cache_tags, message).tags;
    struct cache_announce result;
    for (size_t i = 0; i < MIN_OF(tags.size / TAG_SIZE, 2 * (size_t)LIMIT_CACHE_QUEUE); i++)
        location_index_add(&cache->locations, location_tag_read(tags.data + i * TAG_SIZE),
                           replica->number);
    if (WIRE_READ_INTO(cache_announce, message, &result)) {
        replication_note_replica(cache, &(struct result_name){result.key, result.id}, replica);
        single_flight_settle(cache, &result.key);
    }
}

static bool has_another_replica(const struct cache_peer *replica, uint64_t tag)
{
    const struct remote_cache *cache = replica->cache;
    uint16_t numbers[CACHE_REPLICAS];
    for (size_t i = location_index_find(&cache->locations, tag, numbers); i--;) {
        const struct cache_peer *other = cache_peer_numbered(cache, numbers[i]);
        if (other && other != replica && (other->is_live || other == cache->self))
            return true;
    }
    return false;
}

static void answer_offer(struct cache_conn *conn, const struct cache_peer *replica,
                         struct span tags)
{
    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CACHE_WANT);
    struct wire_out places = wire_put_array(&out, WIRE_KEY(cache_want, places));
    for (size_t i = 0; i < MIN_OF(tags.size / TAG_SIZE, LIMIT_CACHE_QUEUE); i++)
        if (!has_another_replica(replica, location_tag_read(tags.data + i * TAG_SIZE)))
            wire_put_uint(&places, NULL, i);
    send_and_free(conn->channel, &reply);
}

static int take_chunk(struct cache_conn *conn, const wire_value *message, struct err *err)
{
    struct remote_cache *cache = conn->cache;
    struct cache_record record;
    struct buf bytes = {0};
    int status = cache_transfer_receive(cache, &conn->transfer, message, &bytes);
    if (status < 0)
        return err_set(err, "its chunks do not add up");
    if (!bytes.size)
        return 0;
    status = 0;
    if (!cache_record_parse(&record, buf_span(&bytes)) || !cache_record_is_signed(&record))
        status = err_set(err, "it sent a result that is damaged, or not signed by its publisher");
    else if (storage_share(cache->storage, &record, false))
        replication_result(cache, &(struct result_name){record.entry.key, record.entry.id}, false);
    buf_free(&bytes);
    return status;
}

static int answer_replica(struct cache_conn *conn, const wire_value *message, struct err *err)
{
    const struct channel_peer *peer = channel_peer(conn->channel);
    if (peer->is_guest)
        return err_set(err, "a guest may not publish");
    struct cache_peer *replica = cache_peer_meet(conn->cache, &peer->id);
    if (!replica)
        return err_set(err, "there are too many members");
    if (wire_type(message) == CACHE_OFFER) {
        answer_offer(conn, replica, WIRE_READ(cache_tags, message).tags);
        return 0;
    }
    if (wire_type(message) == CACHE_ANNOUNCE)
        take_announcement(replica, message);
    else if (take_chunk(conn, message, err))
        return -1;
    send_empty(conn->channel, CACHE_ACK);
    return 0;
}

static int answer(struct cache_conn *conn, const wire_value *message, struct err *err)
{
    struct cache_end end;
    if (channel_backlog(conn->channel) > LIMIT_CACHE_BACKLOG)
        return err_set(err, "it does not read its answers");
    switch (wire_type(message)) {
    case CACHE_PING:
        send_empty(conn->channel, CACHE_ACK);
        return 0;
    case CACHE_LOOK:
        return answer_look(conn, message, err);
    case CACHE_FETCH:
        return answer_fetch(conn, message, err);
    case CACHE_END:
        if (!WIRE_READ_INTO(cache_end, message, &end))
            return err_set(err, "it named no key");
        single_flight_leave(conn->cache, &end.key, (struct flight_waiter){conn, end.lookup},
                            end.published);
        return 0;
    case CACHE_ANNOUNCE:
    case CACHE_OFFER:
    case CHUNK:
        return answer_replica(conn, message, err);
    default:
        return 0;
    }
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct cache_conn *conn = context;
    struct err err;
    if (answer(conn, message, &err)) {
        log_info("the cache dropped %s: %s", channel_peer(conn->channel)->name, err.text);
        close_conn(conn);
    }
}

static void on_closed(void *context, const char *why)
{
    (void)why;
    close_conn(context);
}

void remote_cache_serve(void *context, struct channel *channel, const wire_value *message)
{
    static const struct channel_callbacks callbacks = {
        .received = on_message, .drained = send_results, .closed = on_closed};
    struct remote_cache *cache = context;
    if (!remote_cache_is_serving(cache)) {
        channel_close(channel);
        return;
    }
    /* It is evidently running, so there is no need to wait out its back-off. */
    struct cache_peer *peer = cache_peer_find(cache, &channel_peer(channel)->id);
    if (peer && wire_type(message) != CACHE_PING)
        peer->ping_at = 0;
    struct cache_conn *conn = mem_new(sizeof *conn);
    *conn = (struct cache_conn){.cache = cache, .channel = channel};
    VEC_PUSH(cache->conns, conn);
    channel_listen(channel, &callbacks, conn);
    on_message(conn, message, (struct span){0});
}

void cache_server_close(struct remote_cache *cache, const struct node_id *id)
{
    for (size_t i = cache->conns.count; i--;)
        if (!id || node_id_equal(&channel_peer(cache->conns.items[i]->channel)->id, id))
            close_conn(cache->conns.items[i]);
}

void cache_server_tick(struct remote_cache *cache)
{
    for (size_t i = cache->conns.count; i--;) {
        struct cache_conn *conn = cache->conns.items[i];
        if (uv_now(cache->loop) - channel_last_heard(conn->channel) >
            (conn->claims ? CACHE_FLIGHT_SILENCE_MS : ABANDONED_MS))
            close_conn(conn);
    }
}
