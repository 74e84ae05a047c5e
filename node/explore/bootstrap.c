#include "node/explore/bootstrap.h"

#include <unistd.h>

#include "base/frame.h"
#include "gossip/update.h"
#include "node/explore/protocol.h"

void bootstrap_params_write(const struct bootstrap_params *params, struct buf *out)
{
    struct buf map = {0};
    struct wire_out root = wire_begin(&map);
    wire_put_uint(&root, "version", TUNNEL_VERSION);
    wire_put_bytes(&root, "key", span_of(&params->key, sizeof params->key));
    wire_put_uint(&root, "slots", params->slots);
    wire_put_uint(&root, "memory_mb", params->memory_mb);
    struct wire_out addresses = wire_put_array(&root, "addresses");
    for (size_t i = 0; i < params->address_count; i++) {
        uint8_t packed[PACKED_ADDRESS_MOST];
        size_t size = address_pack(&params->addresses[i], packed);
        wire_put_bytes(&addresses, NULL, span_of(packed, size));
    }
    frame_append(out, buf_span(&map));
    buf_free(&map);
}

static int parse(struct bootstrap_params *params, struct span bytes, struct err *err)
{
    struct wire_doc doc;
    if (wire_parse(&doc, bytes, err))
        return err_wrap(err, "the origin's orders are damaged");
    bool is_good = wire_uint(&doc.root, "version") == TUNNEL_VERSION &&
                   wire_exact(&doc.root, "key", &params->key, sizeof params->key);
    params->slots = wire_u32(&doc.root, "slots");
    params->memory_mb = wire_u32(&doc.root, "memory_mb");
    const wire_value *addresses = wire_get(&doc.root, "addresses");
    for (size_t i = 0; i < MIN_OF(wire_count(addresses), BOOTSTRAP_ADDRESSES); i++)
        params->address_count += address_unpack(&params->addresses[params->address_count],
                                                wire_as_bytes(wire_at(addresses, i)));
    wire_doc_free(&doc);
    return is_good ? 0 : err_set(err, "the origin's orders are from another release");
}

int bootstrap_params_read(struct bootstrap_params *params, int fd, struct err *err)
{
    uint8_t bytes[BOOTSTRAP_MOST_BYTES];
    struct span message;
    int status = 0;
    *params = (struct bootstrap_params){0};
    for (size_t size = 0; !status && size < sizeof bytes && read(fd, bytes + size, 1) == 1;) {
        struct span stream = span_of(bytes, ++size);
        status = frame_take(&stream, sizeof bytes - FRAME_HEADER, &message, NULL);
    }
    status = status > 0 ? parse(params, message, err)
                        : err_set(err, "the origin's orders did not arrive whole");
    sodium_memzero(bytes, sizeof bytes);
    return status;
}
