/* Carries any number of connections inside one channel. Each appears at both ends as a socket, and
 * has a window of its own, so one that is not being read holds up no other. */
#pragma once

#include "node/io/channel.h"

struct tether;

/* `channel` outlives the tether, and its owner passes messages on to tether_receive. `accepted`
 * owns the descriptor; with NULL the other end may open nothing. */
struct tether *tether_new(uv_loop_t *loop, struct channel *channel,
                          void (*accepted)(void *context, int socket_fd), void *context);
/* Ends its connections, and sends nothing. Accepts NULL. */
void tether_free(struct tether *tether);

/* A non-blocking socket that leads to the other end's `accepted`; or -1. */
int tether_dial(struct tether *tether, struct err *err);
/* Ignores messages that are not about connections. */
void tether_receive(struct tether *tether, const wire_value *message);
