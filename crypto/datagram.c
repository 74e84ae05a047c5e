#include "crypto/datagram.h"

#include <assert.h>
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/node_status.h"

#define NONCE_SIZE crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define MOST_SENDERS (4 * (size_t)LIMIT_MEMBERS)

/* The highest counters seen from one sender. It counts across all its recipients, so what one of
 * them sees is too sparse for the usual bitmap. */
struct window {
    uint64_t counters[16];
};

void datagram_begin(struct buf *out, enum datagram_kind kind)
{
    const uint8_t header[DATAGRAM_HEADER] = {'m', 'h', PROTOCOL_VERSION, (uint8_t)kind};
    buf_append(out, header, sizeof header);
}

bool datagram_read_header(struct span datagram, struct datagram_header *out)
{
    if (datagram.size < DATAGRAM_HEADER || datagram.size > LIMIT_DATAGRAM ||
        memcmp(datagram.data, "mh", 2) != 0)
        return false;
    *out = (struct datagram_header){.version = datagram.data[2], .kind = datagram.data[3]};
    return true;
}

void sealer_set_key(struct sealer *sealer, const struct mesh_key *key, const struct node_id *self)
{
    mesh_key_derive(key, "datagram", span_of(NULL, 0), sealer->key);
    sealer->self = *self;
}

void sealer_free(struct sealer *sealer)
{
    hashmap_free(&sealer->windows, free);
    sodium_memzero(sealer->key, sizeof sealer->key);
}

void datagram_seal(struct sealer *sealer, struct span payload, struct buf *out)
{
    assert(payload.size <= DATAGRAM_PAYLOAD);
    uint8_t *start = buf_reserve(out, payload.size + DATAGRAM_OVERHEAD);
    uint64_t counter = htobe64(++sealer->counter);
    unsigned long long size;
    datagram_begin(out, DATAGRAM_SEALED);
    buf_append(out, &sealer->self, sizeof sealer->self);
    buf_append(out, &counter, sizeof counter);
    crypto_aead_xchacha20poly1305_ietf_encrypt(out->data + out->size, &size, payload.data,
                                               payload.size, start, DATAGRAM_HEADER, NULL,
                                               start + DATAGRAM_HEADER, sealer->key);
    out->size += size;
}

static bool is_first_sight(struct sealer *sealer, const struct node_id *sender, uint64_t counter)
{
    struct span name = span_of(sender, sizeof *sender);
    struct window *window = hashmap_get(&sealer->windows, name);
    if (!window) {
        /* Only key holders add senders, and by now most of these have long stopped. */
        if (sealer->windows.count >= MOST_SENDERS)
            hashmap_free(&sealer->windows, free);
        window = mem_new(sizeof *window);
        hashmap_put(&sealer->windows, name, window);
    }
    uint64_t *lowest = window->counters;
    for (size_t i = 0; i < COUNT_OF(window->counters); i++) {
        if (window->counters[i] == counter)
            return false;
        if (window->counters[i] < *lowest)
            lowest = &window->counters[i];
    }
    if (counter < *lowest)
        return false;
    *lowest = counter;
    return true;
}

enum datagram_verdict datagram_open(struct sealer *sealer, struct span datagram,
                                    struct node_id *sender, struct buf *out)
{
    if (datagram.size < DATAGRAM_OVERHEAD || datagram.size > LIMIT_DATAGRAM)
        return DATAGRAM_FOREIGN;
    const uint8_t *nonce = datagram.data + DATAGRAM_HEADER;
    unsigned long long size;
    if (crypto_aead_xchacha20poly1305_ietf_decrypt(
            buf_reserve(out, datagram.size), &size, NULL, nonce + NONCE_SIZE,
            datagram.size - DATAGRAM_HEADER - NONCE_SIZE, datagram.data, DATAGRAM_HEADER, nonce,
            sealer->key))
        return DATAGRAM_FOREIGN;
    uint64_t counter;
    memcpy(sender, nonce, sizeof *sender);
    memcpy(&counter, nonce + sizeof *sender, sizeof counter);
    if (node_id_equal(sender, &sealer->self) || !is_first_sight(sealer, sender, be64toh(counter)))
        return DATAGRAM_REPLAYED;
    out->size += size;
    return DATAGRAM_ACCEPTED;
}
