/* Shorthands for sending on a channel. */
#pragma once

#include "base/schema.h"
#include "node/io/channel.h"

/* Sends a typed message, made from designated initializers. */
#define SEND(channel, name, ...)                                                                   \
    do {                                                                                           \
        struct buf message_to_send = {0};                                                          \
        WIRE_BEGIN(&message_to_send, name, __VA_ARGS__);                                           \
        send_and_free(channel, &message_to_send);                                                  \
    } while (0)

/* Sends the message and frees it. */
static inline void send_and_free(struct channel *channel, struct buf *message)
{
    channel_send(channel, buf_span(message));
    buf_free(message);
}

/* A message that has only its type. */
static inline void send_empty(struct channel *channel, unsigned type)
{
    struct buf message = {0};
    wire_begin_message(&message, type);
    send_and_free(channel, &message);
}
