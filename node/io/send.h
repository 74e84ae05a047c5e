/* Shorthands for sending on a channel. */
#pragma once

#include "node/io/channel.h"

/* Sends the message and frees it. */
static inline void send_and_free(struct channel *channel, struct buf *message)
{
    channel_send(channel, buf_span(message));
    buf_free(message);
}

/* A message with no fields, or with one number if there is a `key`. */
static inline void send_brief(struct channel *channel, unsigned type, const char *key,
                              uint64_t value)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, type);
    if (key)
        wire_put_uint(&out, key, value);
    send_and_free(channel, &message);
}
