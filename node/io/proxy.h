/* Copies bytes both ways between two sockets, without looking at them. */
#pragma once

#include <uv.h>

struct proxy;

/* Takes over both descriptors, which may still be connecting. `ended` is called from the loop when
 * both directions have ended or one has failed, and must close the proxy. NULL on failure. */
struct proxy *proxy_open(uv_loop_t *loop, int first_fd, int second_fd, void (*ended)(void *context),
                         void *context);
/* Accepts NULL. */
void proxy_close(struct proxy *proxy);
