/* Passes big public files on to other lenders while they arrive, so that the origin sends each
 * once. The compressed chunks wait in an unlinked file: a spool. */
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "node/lender/state.h"

#define TICK_MS 500
#define SPOOL_LINGER_MS 60000
/* What compression and a message's other fields can add to a chunk. */
#define CHUNK_OVERHEAD (4 * KIB)

struct relay_spool {
    struct lender *lender;
    /* Each origin orders its own chain; mixed, two chains could form a ring. */
    struct node_id origin;
    struct hash hash;
    uint64_t file_size, written;
    int fd;              /* -1 once it is withdrawn */
    VEC(uint32_t) sizes; /* of the messages in the file */
    bool is_released;
    uint64_t used_at;
};

/* A lender that takes a file from this one. */
struct relay_follower {
    struct relay_spool *spool;
    struct channel *channel;
    size_t next;
    off_t offset;
    uint64_t drained_at;
};

static void dismiss(struct relay_follower *follower)
{
    struct lender *lender = follower->spool->lender;
    VEC_REMOVE(lender->followers, follower);
    channel_close(follower->channel);
    free(follower);
}

static bool send_next(struct relay_follower *follower)
{
    struct buf message = {0};
    size_t size = follower->spool->sizes.items[follower->next++];
    bool is_whole = pread(follower->spool->fd, buf_reserve(&message, size), size,
                          follower->offset) == (ssize_t)size;
    if (is_whole)
        channel_send(follower->channel, span_of(message.data, size));
    follower->offset += (off_t)size;
    buf_free(&message);
    return is_whole;
}

static void pump(struct relay_follower *follower)
{
    struct relay_spool *spool = follower->spool;
    spool->used_at = uv_now(spool->lender->loop);
    while (follower->next < spool->sizes.count && !chunk_must_wait(follower->channel)) {
        if (!send_next(follower)) {
            dismiss(follower);
            return;
        }
    }
}

void spool_withdraw(struct relay_spool *spool)
{
    struct lender *lender = spool->lender;
    for (size_t i = lender->followers.count; i--;)
        if (lender->followers.items[i]->spool == spool)
            dismiss(lender->followers.items[i]);
    if (spool->fd >= 0)
        close(spool->fd);
    spool->fd = -1;
}

static void drop(struct relay_spool *spool)
{
    struct lender *lender = spool->lender;
    spool_withdraw(spool);
    VEC_REMOVE(lender->spools, spool);
    free(spool->sizes.items);
    free(spool);
}

static void on_tick(uv_timer_t *timer)
{
    struct lender *lender = timer->data;
    uint64_t now = uv_now(lender->loop);
    relay_pulls_tick(lender);
    for (size_t i = lender->followers.count; i--;) {
        struct relay_follower *follower = lender->followers.items[i];
        if (now - follower->drained_at > PEER_RELAY_PATIENCE_MS || !lender->policy.lends)
            dismiss(follower);
        /* So that only the lender right behind a break in the chain turns to the origin. */
        else if (!follower->spool->is_released && !channel_backlog(follower->channel))
            send_empty(follower->channel, PEER_BEAT);
    }
    for (size_t i = lender->spools.count; i--;) {
        struct relay_spool *spool = lender->spools.items[i];
        if (spool->is_released && !lender->sandboxes.count &&
            now - spool->used_at > SPOOL_LINGER_MS)
            drop(spool);
    }
    if (!lender->spools.count)
        uv_timer_stop(timer);
}

static struct relay_spool *find(const struct lender *lender, const struct node_id *origin,
                                const struct hash *hash)
{
    for (size_t i = 0; i < lender->spools.count; i++) {
        struct relay_spool *spool = lender->spools.items[i];
        if (node_id_equal(&spool->origin, origin) && hash_equal(&spool->hash, hash))
            return spool;
    }
    return NULL;
}

static struct relay_spool *oldest_released(const struct lender *lender)
{
    struct relay_spool *oldest = NULL;
    for (size_t i = 0; i < lender->spools.count; i++) {
        struct relay_spool *spool = lender->spools.items[i];
        if (spool->is_released && (!oldest || spool->used_at < oldest->used_at))
            oldest = spool;
    }
    return oldest;
}

static bool make_space(struct lender *lender, uint64_t size, size_t count)
{
    uint64_t most = MIN_OF(LIMIT_SPOOLED, lender->limits.store_mb * (uint64_t)MIB / 4);
    while (size <= most) {
        uint64_t total = size;
        for (size_t i = 0; i < lender->spools.count; i++)
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): drop takes a spool off the list */
            total += lender->spools.items[i]->file_size;
        if (total <= most && lender->spools.count + count <= LIMIT_SPOOLS)
            return true;
        struct relay_spool *oldest = oldest_released(lender);
        if (!oldest)
            break;
        drop(oldest);
    }
    return false;
}

struct relay_spool *spool_open(struct origin_conn *conn, const struct hash *hash, uint64_t size)
{
    struct lender *lender = conn->lender;
    const struct node_id *origin = &channel_peer(conn->channel)->id;
    if (find(lender, origin, hash) || !make_space(lender, size, 1))
        return NULL;
    struct relay_spool *spool = mem_new(sizeof *spool);
    *spool = (struct relay_spool){.lender = lender,
                                  .origin = *origin,
                                  .hash = *hash,
                                  .file_size = size,
                                  .fd = cas_open_scratch(lender->cas_dir)};
    VEC_PUSH(lender->spools, spool);
    if (!uv_is_active((uv_handle_t *)&lender->relay_timer))
        uv_timer_start(&lender->relay_timer, on_tick, TICK_MS, TICK_MS);
    return spool;
}

void spool_add(struct relay_spool *spool, struct span block, bool is_last, uint32_t gap_ms)
{
    struct lender *lender = spool->lender;
    struct buf message = {0};
    struct err err;
    if (spool->fd < 0)
        return;
    WIRE_BEGIN(&message, chunk, .data = block, .last = is_last, .gap_ms = gap_ms);
    if (message.size > LIMIT_CHUNK + CHUNK_OVERHEAD ||
        spool->sizes.count > spool->file_size / LIMIT_CHUNK ||
        file_write_fd(spool->fd, buf_span(&message), &err))
        spool_withdraw(spool);
    else
        VEC_PUSH(spool->sizes, (uint32_t)message.size);
    spool->written += message.size;
    lender->stored_since_trim += message.size;
    buf_free(&message);
    for (size_t i = lender->followers.count; i--;)
        if (lender->followers.items[i]->spool == spool)
            pump(lender->followers.items[i]);
}

void spool_release(struct relay_spool *spool, bool is_sound)
{
    spool->is_released = true;
    spool->used_at = uv_now(spool->lender->loop);
    if (!is_sound || spool->fd < 0)
        drop(spool);
}

static void on_drained(void *context)
{
    struct relay_follower *follower = context;
    follower->drained_at = uv_now(follower->spool->lender->loop);
    pump(follower);
}

static void on_closed(void *context, const char *why)
{
    (void)why;
    dismiss(context);
}

void relay_serve(void *context, struct channel *channel, const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.drained = on_drained, .closed = on_closed};
    struct lender *lender = context;
    struct peer_relay request = WIRE_READ(peer_relay, message);
    struct relay_spool *spool = find(lender, &request.origin, &request.hash);
    if (!spool || spool->fd < 0 || channel_peer(channel)->is_guest || !lender->policy.lends) {
        channel_close(channel);
        return;
    }
    struct relay_follower *follower = mem_new(sizeof *follower);
    *follower = (struct relay_follower){.spool = spool, .channel = channel};
    VEC_PUSH(lender->followers, follower);
    channel_listen(channel, &callbacks, follower);
    on_drained(follower);
}

uint64_t relay_trim(struct lender *lender)
{
    uint64_t total = 0;
    make_space(lender, 0, 0);
    for (size_t i = 0; i < lender->spools.count; i++)
        total += lender->spools.items[i]->fd >= 0 ? lender->spools.items[i]->written : 0;
    return total;
}

void relay_forget(struct lender *lender)
{
    for (size_t i = lender->spools.count; i--;)
        drop(lender->spools.items[i]);
}
