#include "node/lender/relay_pull.h"

#include <stdlib.h>

#include "node/io/chunk.h"
#include "node/proto/peer.h"

struct relay_pull {
    struct lender *lender;
    struct channel *channel;
    struct node_id peer, origin;
    struct hash hash;
    const struct pull_callbacks *callbacks;
    void *context;
    uint64_t fed_at, ticked_at;
};

static void on_opened(void *context)
{
    struct relay_pull *pull = context;
    if (!node_id_equal(&channel_peer(pull->channel)->id, &pull->peer)) {
        pull->callbacks->failed(pull->context, "another node has its address");
        return;
    }
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_RELAY);
    wire_put_bytes(&out, "origin", span_of(&pull->origin, sizeof pull->origin));
    wire_put_bytes(&out, "hash", span_of(&pull->hash, sizeof pull->hash));
    send_and_free(pull->channel, &message);
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct relay_pull *pull = context;
    if (wire_type(message) != CHUNK)
        return;
    pull->fed_at = uv_now(pull->lender->loop);
    pull->callbacks->chunk(pull->context, message);
}

static void on_closed(void *context, const char *why)
{
    struct relay_pull *pull = context;
    pull->channel = NULL;
    pull->callbacks->failed(pull->context, why);
}

struct relay_pull *pull_start(struct origin_conn *conn, const struct node_id *peer,
                              const struct hash *hash, const struct pull_callbacks *callbacks,
                              void *context)
{
    static const struct channel_callbacks channel_callbacks = {
        .opened = on_opened, .received = on_message, .closed = on_closed};
    struct lender *lender = conn->lender;
    struct address address;
    if (!lender->options.find_member(lender->options.context, peer, &address))
        return NULL;
    struct relay_pull *pull = mem_new(sizeof *pull);
    *pull = (struct relay_pull){
        .lender = lender,
        .channel = channel_connect(lender->loop, &address, lender->options.credentials),
        .peer = *peer,
        .origin = channel_peer(conn->channel)->id,
        .hash = *hash,
        .callbacks = callbacks,
        .context = context,
        .fed_at = uv_now(lender->loop),
        .ticked_at = uv_now(lender->loop)};
    channel_listen(pull->channel, &channel_callbacks, pull);
    VEC_PUSH(lender->pulls, pull);
    return pull;
}

void pull_end(struct relay_pull *pull)
{
    struct lender *lender = pull->lender;
    for (size_t i = lender->pulls.count; i--;)
        if (lender->pulls.items[i] == pull)
            VEC_SWAP_REMOVE(lender->pulls, i);
    if (pull->channel)
        channel_close(pull->channel);
    free(pull);
}

void pull_tick_all(struct lender *lender)
{
    uint64_t now = uv_now(lender->loop);
    for (size_t i = lender->pulls.count; i--;) {
        struct relay_pull *pull = lender->pulls.items[i];
        /* If this node was the one that stood still, it has not read what the peer sent. */
        bool was_stalled = now - pull->ticked_at > PEER_RELAY_SILENCE_MS / 2;
        pull->ticked_at = now;
        if (was_stalled)
            continue;
        if (now - channel_last_heard(pull->channel) > PEER_RELAY_SILENCE_MS)
            pull->callbacks->failed(pull->context, "it has fallen silent");
        else if (now - pull->fed_at > PEER_RELAY_PATIENCE_MS)
            pull->callbacks->failed(pull->context, "it has nothing to pass on");
    }
}
