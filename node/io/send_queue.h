/* Bytes that wait to be sent. An empty outbox holds no memory. */
#pragma once

#include "base/buf.h"

/* Zero it to start, and append to `bytes`. */
struct outbox {
    struct buf bytes;
    size_t taken;
};

static inline size_t outbox_size(const struct outbox *outbox)
{
    return outbox->bytes.size - outbox->taken;
}

/* Of an outbox that is not empty. */
static inline struct span outbox_front(const struct outbox *outbox, size_t most)
{
    return span_of(outbox->bytes.data + outbox->taken, MIN_OF(outbox_size(outbox), most));
}

/* Moves the rest forward only once it is the smaller part, so the cost per byte is constant. */
static inline void outbox_take(struct outbox *outbox, size_t size)
{
    outbox->taken += size;
    if (outbox->taken < outbox_size(outbox))
        return;
    buf_drop_front(&outbox->bytes, outbox->taken);
    outbox->taken = 0;
    if (!outbox->bytes.size)
        buf_free(&outbox->bytes);
}
