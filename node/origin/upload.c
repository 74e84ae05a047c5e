#include "node/origin/upload.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/compress.h"
#include "node/peer_protocol.h"
#include "node/send.h"

/* Tasks and answers queue behind this much at most. */
#define BACKLOG (64 * KIB)

bool upload_add(struct upload *upload, const wire_value *ids)
{
    if (upload->ids.count + wire_count(ids) > LIMIT_FACTS)
        return false;
    for (size_t i = 0; i < wire_count(ids); i++)
        VEC_PUSH(upload->ids, (uint32_t)wire_as_uint(wire_at(ids, i)));
    return true;
}

static void open_next(struct upload *upload, const struct feed *feed)
{
    const struct item *file = feed_licensed_file(feed, upload->ids.items[upload->next]);
    upload->fd = file ? catalog_open(file) : -1;
    upload->is_open = upload->fd >= 0;
    upload->left = upload->is_open ? (uint64_t)file->status.st_size : 0;
}

/* A file that has changed or gone ends early, and the lender finds that its hash is wrong. */
static void send_chunk(struct upload *upload, struct channel *channel)
{
    struct buf bytes = {0}, block = {0}, message = {0};
    size_t size = MIN_OF(upload->left, LIMIT_CHUNK);
    ssize_t got = size ? read(upload->fd, buf_reserve(&bytes, size), size) : 0;
    bytes.size = got > 0 ? (size_t)got : 0;
    upload->left = bytes.size ? upload->left - bytes.size : 0;
    compress_block(buf_span(&bytes), COMPRESS_FAST, &block);
    struct wire_out out = wire_begin_message(&message, PEER_CHUNK);
    wire_put_uint(&out, "id", upload->ids.items[upload->next]);
    wire_put_bytes(&out, "data", buf_span(&block));
    wire_put_bool(&out, "last", !upload->left);
    send_and_free(channel, &message);
    buf_free(&bytes);
    buf_free(&block);
}

void upload_pump(struct upload *upload, const struct feed *feed, struct channel *channel)
{
    while (upload->next < upload->ids.count && channel_backlog(channel) < BACKLOG) {
        if (!upload->is_open)
            open_next(upload, feed);
        send_chunk(upload, channel);
        if (upload->left)
            continue;
        if (upload->is_open)
            close(upload->fd);
        upload->is_open = false;
        upload->next++;
    }
    if (upload->next == upload->ids.count)
        upload->next = upload->ids.count = 0;
}

void upload_free(struct upload *upload)
{
    if (upload->is_open)
        close(upload->fd);
    free(upload->ids.items);
    *upload = (struct upload){0};
}
