/* Bytes of any size in a message on the node's socket. Those that are in a spill file already are
 * not copied: the message says where they are in it, and its descriptor goes along. */
#pragma once

#include "base/wire.h"

/* Returns the descriptor to send with the message, which lasts as long as `bytes`; or -1. */
int payload_put(struct wire_out *message, const char *key, struct span bytes);

/* Zero it to start. */
struct payload {
    struct span bytes;
    void *mapping; /* NULL if the bytes are borrowed from the message */
    size_t mapped_size;
};

/* `fd` is the descriptor that came with the message, or -1. It stays the caller's. */
int payload_open(struct payload *payload, const wire_value *value, int fd, struct err *err);
void payload_close(struct payload *payload);
