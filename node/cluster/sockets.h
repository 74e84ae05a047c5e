/* The node's port, for UDP and TCP, and the sockets that overhear announcements. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "node/io/fd_watch.h"
#include "node/io/interfaces.h"

struct arrival {
    struct span bytes;
    struct address from;
    const struct net_interface *iface; /* may be NULL */
    bool to_group;                     /* by multicast or broadcast */
    bool on_link;
};

struct socket_callbacks {
    void *context;
    void (*datagram)(void *context, const struct arrival *arrival);
    void (*accepted)(void *context, int socket_fd);
    /* Without `differ`, the list is the same but an address may have become usable. */
    void (*interfaces_changed)(void *context, bool differ);
};

/* Zero it to start. */
struct sockets {
    uv_loop_t *loop;
    struct socket_callbacks callbacks;
    struct interfaces interfaces;
    char only[IF_NAMESIZE]; /* the one interface to use, or empty */
    unsigned only_index;
    bool only_loopback;
    uint16_t port;
    uint16_t group_ports[2]; /* the default, and one that was asked for */
    size_t group_port_count;
    struct fd_watch *listener, *udp4, *udp6, *netlink, *call_back;
    uint32_t calls_from_others; /* TCP connections accepted from other PCs */
    VEC(struct fd_watch *) group_sockets;
};

/* End with sockets_close, even after a failure. */
int sockets_open(struct sockets *sockets, uv_loop_t *loop, const char *interface, uint16_t port,
                 const struct socket_callbacks *callbacks, struct err *err);
void sockets_close(struct sockets *sockets);

/* Datagrams that cannot be sent are lost, like any other. */
void sockets_send(const struct sockets *sockets, const struct address *to, struct span datagram);
/* To everyone on the link. Where it has IPv4, IPv6 is used only `in_every_way`. */
void sockets_announce(const struct sockets *sockets, const struct net_interface *iface,
                      struct span datagram, bool in_every_way);
/* Whether nodes are looked for there. Loopback serves only when there is nothing else. */
bool sockets_use_interface(const struct sockets *sockets, const struct net_interface *iface);
/* Where others can reach this node, the likeliest first. Returns how many there are. */
size_t sockets_own_addresses(const struct sockets *sockets, struct address *out, size_t most);
/* Where announcements go over IPv4. They have no port. */
struct address sockets_multicast_group(void);
struct address sockets_broadcast_group(void);
