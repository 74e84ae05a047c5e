/* What --peer names. */
#pragma once

#include "base/address.h"
#include "base/err.h"

struct addresses {
    VEC(struct address) all;
};

/* Appends the addresses of HOST, HOST:PORT, IPV6 or [IPV6]:PORT. With no port given, they are
 * tried on each of `ports`. Blocks while a name is looked up, unless it is to be `local`. */
int resolve_peer(const char *text, const uint16_t *ports, size_t port_count, bool local,
                 struct addresses *out, struct err *err);
