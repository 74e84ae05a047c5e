/* What --peer names. */
#pragma once

#include "base/address.h"
#include "base/err.h"

struct address_list {
    VEC(struct address) all;
};

/* Appends the addresses of HOST, HOST:PORT, IPV6 or [IPV6]:PORT. With no port given, they are
 * tried on each of `ports`. Blocks while a name is looked up, unless it is to be `local`. */
int peer_name_resolve(const char *text, const uint16_t *ports, size_t port_count, bool local,
                      struct address_list *out, struct err *err);
