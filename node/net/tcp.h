/* TCP sockets as channels want them. */
#pragma once

#include "base/address.h"
#include "base/err.h"

/* A non-blocking, close-on-exec socket that has begun to connect; or -1. */
int tcp_connect(const struct address *to, const char *interface, struct err *err);
/* No delay for small messages, and a peer that vanishes is noticed within a minute. */
void tcp_tune(int socket_fd);
/* All zeros if it is unknown. */
struct address tcp_peer_address(int socket_fd);
