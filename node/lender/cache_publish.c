#include "node/lender/cache_publish.h"

#include "node/remote_cache/remote_cache.h"
#include "node/trust/trust.h"
#include "toolchain/cache/entry_crypt.h"

static bool is_trusted(const struct borrower *borrower)
{
    const struct channel_peer *peer = channel_peer(borrower->channel);
    return !peer->is_guest &&
           trust_suffices(trust_of(borrower->lending->options.trust, &peer->host, &peer->address));
}

bool filing_publish(const struct hold *hold, const wire_value *result)
{
    const wire_value *labels = wire_get(result, "labels");
    bool is_published = false;
    /* An origin's own code may have doctored the sandbox, and this PC would vouch for the result.
     */
    if (hold->terms.mode != CACHE_SHARED ||
        (wire_bool(result, "tainted") && !is_trusted(hold->borrower)))
        return false;
    for (size_t i = 0; i < wire_count(labels); i++) {
        struct label label = {0};
        struct buf bytes = {0};
        struct cached entry;
        if (label_read(&label, wire_at(labels, i)) &&
            parcel_seal(&label, hold->terms.root, wire_bytes(result, "outcome"), &bytes, &entry)) {
            exchange_publish(hold->borrower->lending->options.exchange, &entry);
            is_published = true;
        }
        buf_free(&bytes);
        label_free(&label);
    }
    return is_published;
}

void filing_pass_on(const wire_value *result, struct wire_out *message)
{
    const wire_value *labels = wire_get(result, "labels");
    if (!labels) {
        wire_put_bytes(message, "uncached", wire_bytes(result, "uncached"));
        return;
    }
    struct wire_out array = wire_put_array(message, "labels");
    for (size_t i = 0; i < wire_count(labels); i++) {
        struct label label = {0};
        if (label_read(&label, wire_at(labels, i)))
            label_write(&label, &array);
        label_free(&label);
    }
}
