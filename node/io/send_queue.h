/* Bytes that wait to be sent. An empty outbox holds no memory. */
#pragma once

#include "base/buf.h"

/* Zero it to start, and append to `bytes`. */
struct send_queue {
    struct buf bytes;
    size_t taken;
};

static inline size_t send_queue_size(const struct send_queue *queue)
{
    return queue->bytes.size - queue->taken;
}

/* Of an outbox that is not empty. */
static inline struct span send_queue_front(const struct send_queue *queue, size_t most)
{
    return span_of(queue->bytes.data + queue->taken, MIN_OF(send_queue_size(queue), most));
}

/* Moves the rest forward only once it is the smaller part, so the cost per byte is constant. */
static inline void send_queue_take(struct send_queue *queue, size_t size)
{
    queue->taken += size;
    if (queue->taken < send_queue_size(queue))
        return;
    buf_drop_front(&queue->bytes, queue->taken);
    queue->taken = 0;
    if (!queue->bytes.size)
        buf_free(&queue->bytes);
}
