#include "node/explore/bootstrap.h"

#include <unistd.h>

#include "base/frame.h"
#include "gossip/update.h"
#include "node/explore/protocol.h"

SCHEMA(bootstrap_params, FIELD("key", key), FIELD("slots", slots), FIELD("memory_mb", memory_mb));
RECORD(bootstrap_header, (uint64_t, version), (const wire_value *, addresses));

void bootstrap_params_write(const struct bootstrap_params *params, struct buf *out)
{
    struct buf map = {0};
    struct wire_out root = wire_begin(&map);
    WIRE_PUT(&root, bootstrap_header, .version = TUNNEL_VERSION);
    WIRE_WRITE(&root, bootstrap_params, params);
    struct wire_out addresses = wire_put_array(&root, WIRE_KEY(bootstrap_header, addresses));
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
        return err_wrap(err, "the origin's parameters are damaged");
    struct bootstrap_header header = WIRE_READ(bootstrap_header, &doc.root);
    bool is_good = WIRE_READ_INTO(bootstrap_params, &doc.root, params);
    for (size_t i = 0; i < MIN_OF(wire_count(header.addresses), BOOTSTRAP_ADDRESSES); i++)
        params->address_count += address_unpack(&params->addresses[params->address_count],
                                                wire_as_bytes(wire_at(header.addresses, i)));
    wire_doc_free(&doc);
    if (!is_good || header.version != TUNNEL_VERSION)
        return err_set(err, "the origin's parameters are from another release");
    return 0;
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
                        : err_set(err, "the origin's parameters did not arrive whole");
    sodium_memzero(bytes, sizeof bytes);
    return status;
}
