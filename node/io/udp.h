/* Datagram sockets that name the interface, coming and going. */
#pragma once

#include "base/address.h"
#include "base/buf.h"
#include "base/limits.h"

struct udp_packet {
    uint8_t bytes[LIMIT_DATAGRAM + 1]; /* one more, so that an oversized one shows */
    size_t size;
    struct address from;
    unsigned interface;
    bool to_group;
};

/* Of any `type`: non-blocking and bound, and tied to `device` unless that is empty. The address is
 * shared, so a UDP socket alone does not claim its port. Returns -1 and leaves errno on failure. */
int socket_bind(int type, const struct address *address, const char *device);
/* A socket that hears only `group`, and only on that interface; or -1. */
int udp_join(const struct address *group, unsigned interface, const char *device);
bool udp_receive(int fd, struct udp_packet *packet);
/* With an IPv4 `source`, leaves by that interface whatever the routes say. */
void udp_send(int fd, const struct address *to, struct span bytes, const struct address *source,
              unsigned interface);
