#include "node/lender/cache_publish.h"

#include "node/remote_cache/remote_cache.h"
#include "node/trust/trust.h"
#include "toolchain/cache/entry_crypt.h"

static bool is_trusted(const struct origin_conn *conn)
{
    const struct channel_peer *peer = channel_peer(conn->channel);
    return !peer->is_guest &&
           trust_suffices(trust_of(conn->lender->options.trust, &peer->host, &peer->address));
}

bool cache_publish(const struct lease *lease, const wire_value *result)
{
    const wire_value *labels = wire_get(result, "labels");
    bool is_published = false;
    /* An origin's own code may have doctored the sandbox, and this PC would vouch for the result.
     */
    if (lease->params.mode != CACHE_SHARED ||
        (wire_bool(result, "tainted") && !is_trusted(lease->conn)))
        return false;
    for (size_t i = 0; i < wire_count(labels); i++) {
        struct cache_ref ref = {0};
        struct buf bytes = {0};
        struct cache_entry entry;
        if (cache_ref_read(&ref, wire_at(labels, i)) &&
            entry_encrypt(&ref, lease->params.root, wire_bytes(result, "outcome"), &bytes,
                          &entry)) {
            remote_cache_publish(lease->conn->lender->options.remote_cache, &entry);
            is_published = true;
        }
        buf_free(&bytes);
        cache_ref_free(&ref);
    }
    return is_published;
}

void cache_publish_pass_on(const wire_value *result, struct wire_out *message)
{
    const wire_value *labels = wire_get(result, "labels");
    if (!labels) {
        wire_put_bytes(message, "uncached", wire_bytes(result, "uncached"));
        return;
    }
    struct wire_out array = wire_put_array(message, "labels");
    for (size_t i = 0; i < wire_count(labels); i++) {
        struct cache_ref ref = {0};
        if (cache_ref_read(&ref, wire_at(labels, i)))
            cache_ref_write(&ref, &array);
        cache_ref_free(&ref);
    }
}
