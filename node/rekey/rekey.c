/* A member's side of a round, and what it shares with the leader's. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "node/cluster/retired_keys.h"
#include "node/io/send.h"
#include "node/proto/peer.h"
#include "node/rekey/state.h"

struct rekey *rekey_open(uv_loop_t *loop, struct cluster *cluster,
                         struct remote_cache *remote_cache,
                         const struct channel_credentials *credentials)
{
    struct rekey *rekey = mem_new(sizeof *rekey);
    *rekey = (struct rekey){
        .cluster = cluster, .remote_cache = remote_cache, .credentials = credentials};
    uv_timer_init(loop, &rekey->timer);
    rekey->timer.data = rekey;
    return rekey;
}

static void end_pledge(struct rekey *rekey)
{
    channel_close(rekey->leader);
    rekey->leader = NULL;
    uv_timer_stop(&rekey->timer);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void rekey_close(struct rekey *rekey)
{
    if (!rekey)
        return;
    rekey_end_round(rekey);
    end_pledge(rekey);
    uv_close((uv_handle_t *)&rekey->timer, on_timer_closed);
}

int rekey_check_free(const struct rekey *rekey, struct err *err)
{
    if (cluster_check_rekey(rekey->cluster, err))
        return -1;
    if (rekey->leader || rekey->is_leading)
        return err_set(err, "another rekey, from %s, is under way; try again after it",
                       rekey->leader ? channel_peer(rekey->leader)->name
                                     : rekey->credentials->name);
    return 0;
}

void rekey_drop_results(struct rekey *rekey, struct span without)
{
    struct node_id id;
    for (size_t at = 0; at + sizeof id <= without.size; at += sizeof id) {
        memcpy(&id, without.data + at, sizeof id);
        remote_cache_block(rekey->remote_cache, &id);
    }
}

static void on_key(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct rekey *rekey = context;
    const struct channel_peer *leader = channel_peer(rekey->leader);
    const struct member *member = cluster_find_member(rekey->cluster, &leader->id);
    const struct address *contact = member ? &member->address : NULL;
    struct err err = {.text = "it is damaged, or not signed"};
    struct mesh_key key;
    if (wire_type(message) != PEER_REKEY_KEY)
        return;
    if (key_envelope_open(message, &leader->public_key, rekey->credentials->identity, &key) &&
        !cluster_replace_key(rekey->cluster, &key, contact, contact != NULL, &err)) {
        log_info("took a new key from %s", leader->name);
        rekey_drop_results(rekey, WIRE_READ(peer_rekey_key, message).without);
        send_empty(rekey->leader, PEER_REKEY_DONE);
    } else {
        log_info("cannot take the new key from %s: %s", leader->name, err.text);
    }
    sodium_memzero(&key, sizeof key);
    end_pledge(rekey);
}

static void on_leader_gone(void *context, const char *why)
{
    (void)why;
    struct rekey *rekey = context;
    rekey->leader = NULL;
    end_pledge(rekey);
}

static void on_pledge_expired(uv_timer_t *timer)
{
    end_pledge(timer->data);
}

void rekey_follow(void *context, struct channel *leader, const wire_value *message)
{
    (void)message;
    static const struct channel_callbacks callbacks = {.received = on_key,
                                                       .closed = on_leader_gone};
    struct rekey *rekey = context;
    struct err err = {.text = "a guest cannot rekey"};
    if (channel_peer(leader)->is_guest || rekey_check_free(rekey, &err)) {
        SEND(leader, peer_rekey_refusal, .reason = span_of_text(err.text));
        channel_close(leader);
        return;
    }
    rekey->leader = leader;
    channel_listen(leader, &callbacks, rekey);
    uv_timer_start(&rekey->timer, on_pledge_expired, (uint64_t)REKEY_PLEDGE_MS, 0);
    send_empty(leader, PEER_REKEY_PLEDGE);
}
