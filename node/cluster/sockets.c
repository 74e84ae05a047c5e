/* All UDP sockets share their address, or a second node on the PC could not overhear the default
 * port. The TCP listener is what claims a port. Those that overhear are bound to the group's
 * address, so they never take another node's unicast. */
#include "node/cluster/sockets.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "gossip/update.h"
#include "node/cluster/cluster.h"
#include "node/io/tcp.h"
#include "node/io/udp.h"

#define READS_PER_TURN 64
#define PORT_ATTEMPTS 16
#define V4(a, b, c, d) .ip = {[10] = 0xff, 0xff, a, b, c, d}

static const struct address any4 = {V4(0, 0, 0, 0)}, any6, loopback = {V4(127, 0, 0, 1)};
static const struct address group4 = {V4(239, 255, 63, 74)}, broadcast = {V4(255, 255, 255, 255)};
static const struct address group6 = {.ip = {0xff, 0x02, [12] = 0x6d, 0x65, 0x73, 0x68}};

struct address sockets_multicast_group(void)
{
    return group4;
}

struct address sockets_broadcast_group(void)
{
    return broadcast;
}

static struct address with_port(struct address address, uint16_t port)
{
    address.port = port;
    return address;
}

/* Loopback is confined by its address, which needs no privilege on any kernel. */
static const char *device_of(const struct sockets *sockets)
{
    return sockets->only_loopback ? "" : sockets->only;
}

static void on_datagrams(void *context, int fd)
{
    struct sockets *sockets = context;
    struct udp_packet packet;
    for (int i = 0; i < READS_PER_TURN && sockets->udp4 && udp_receive(fd, &packet); i++) {
        struct arrival arrival = {.bytes = span_of(packet.bytes, packet.size),
                                  .from = packet.from,
                                  .iface = interfaces_find(&sockets->interfaces, packet.interface),
                                  .to_group = packet.to_group};
        arrival.on_link = arrival.iface && interface_reaches(arrival.iface, &packet.from);
        /* From another subnet on the same wire, the copy over IPv6 is the one we can answer. */
        if (packet.to_group && !arrival.on_link &&
            (!arrival.iface || interface_address(arrival.iface, false)))
            continue;
        if (packet.from.port)
            sockets->callbacks.datagram(sockets->callbacks.context, &arrival);
    }
}

static void on_connections(void *context, int fd)
{
    struct sockets *sockets = context;
    for (int i = 0; i < READS_PER_TURN && sockets->listener; i++) {
        int connection = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (connection < 0) {
            if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
                fd_watch_rest(sockets->listener);
            return;
        }
        sockets->calls_from_others += !tcp_is_from_this_pc(connection);
        sockets->callbacks.accepted(sockets->callbacks.context, connection);
    }
}

static void release_port(struct sockets *sockets)
{
    fd_watch_stop(&sockets->listener);
    fd_watch_stop(&sockets->udp4);
    fd_watch_stop(&sockets->udp6);
}

static struct fd_watch *watch_bound(struct sockets *sockets, int type, struct address address)
{
    address.port = sockets->port;
    return fd_watch_start(sockets->loop, socket_bind(type, &address, device_of(sockets)),
                          type == SOCK_STREAM ? on_connections : on_datagrams, sockets);
}

/* Port 0 takes any. Returns 0 or an errno. */
static int claim_port(struct sockets *sockets, uint16_t port)
{
    struct address own4 = sockets->only_loopback ? loopback : any4, bound;
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof name;
    sockets->port = port;
    sockets->listener = watch_bound(sockets, SOCK_STREAM, sockets->only_loopback ? loopback : any6);
    if (!sockets->listener && errno != EADDRINUSE) /* no IPv6 */
        sockets->listener = watch_bound(sockets, SOCK_STREAM, own4);
    if (!sockets->listener)
        return errno;
    getsockname(fd_watch_fd(sockets->listener), (struct sockaddr *)&name, &size);
    address_from_socket(&bound, (struct sockaddr *)&name);
    sockets->port = bound.port;
    sockets->udp4 = watch_bound(sockets, SOCK_DGRAM, own4);
    if (!sockets->udp4) {
        int cause = errno;
        release_port(sockets);
        return cause;
    }
    if (!sockets->only_loopback)
        sockets->udp6 = watch_bound(sockets, SOCK_DGRAM, any6);
    return 0;
}

static int choose_port(struct sockets *sockets, uint16_t wanted, struct err *err)
{
    int cause = claim_port(sockets, wanted ? wanted : CLUSTER_DEFAULT_PORT);
    for (int i = 0; !wanted && cause == EADDRINUSE && i < PORT_ATTEMPTS; i++)
        cause = claim_port(sockets, 0);
    if (cause == EADDRINUSE)
        return err_set(err, "port %u is in use; choose another with --port", sockets->port);
    errno = cause;
    return cause ? err_system(err, "cannot listen on port %u", sockets->port) : 0;
}

bool sockets_use_interface(const struct sockets *sockets, const struct net_interface *iface)
{
    return *sockets->only || interface_is_lan(iface) ||
           (iface->is_loopback && !interfaces_have_lan(&sockets->interfaces));
}

static void add_group_socket(struct sockets *sockets, int fd)
{
    struct fd_watch *watch = fd_watch_start(sockets->loop, fd, on_datagrams, sockets);
    if (watch)
        VEC_PUSH(sockets->group_sockets, watch);
    else
        log_debug("cannot hear announcements on one socket: %s", strerror(errno));
}

static void close_group_sockets(struct sockets *sockets)
{
    while (sockets->group_sockets.count)
        fd_watch_stop(&sockets->group_sockets.items[--sockets->group_sockets.count]);
}

static void open_group_sockets(struct sockets *sockets, uint16_t port)
{
    struct address to4 = with_port(group4, port), to6 = with_port(group6, port);
    struct address to_all = with_port(broadcast, port);
    for (size_t i = 0; i < sockets->interfaces.all.count; i++) {
        const struct net_interface *iface = &sockets->interfaces.all.items[i];
        if (!sockets_use_interface(sockets, iface))
            continue;
        if (interface_address(iface, true))
            add_group_socket(sockets, udp_join(&to4, iface->index, device_of(sockets)));
        if (interface_address(iface, false) && !iface->is_loopback)
            add_group_socket(sockets, udp_join(&to6, iface->index, device_of(sockets)));
    }
    if (port != sockets->port && !sockets->only_loopback)
        add_group_socket(sockets, socket_bind(SOCK_DGRAM, &to_all, device_of(sockets)));
}

static bool follow_interfaces(struct sockets *sockets)
{
    if (!interfaces_scan(&sockets->interfaces, *sockets->only ? sockets->only : NULL))
        return false;
    unsigned index = *sockets->only ? if_nametoindex(sockets->only) : 0;
    if (index && (index != sockets->only_index || !sockets->udp4)) { /* plugged in anew */
        sockets->only_index = index;
        release_port(sockets);
        int cause = claim_port(sockets, sockets->port);
        if (cause)
            log_info("cannot listen on %s again: %s", sockets->only, strerror(cause));
    }
    close_group_sockets(sockets);
    for (size_t i = 0; sockets->udp4 && i < sockets->group_port_count; i++)
        open_group_sockets(sockets, sockets->group_ports[i]);
    return true;
}

static void on_netlink(void *context, int fd)
{
    struct sockets *sockets = context;
    char ignored[256];
    for (int i = 0; i < READS_PER_TURN && recv(fd, ignored, sizeof ignored, 0) >= 0; i++)
        continue;
    fd_watch_rest(sockets->netlink);
    sockets->callbacks.interfaces_changed(sockets->callbacks.context, follow_interfaces(sockets));
}

static int open_netlink(void)
{
    struct sockaddr_nl name = {.nl_family = AF_NETLINK,
                               .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd >= 0 && !bind(fd, (struct sockaddr *)&name, sizeof name))
        return fd;
    log_info("changes to the network will go unnoticed: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

int sockets_open(struct sockets *sockets, uv_loop_t *loop, const char *interface, uint16_t port,
                 const struct socket_callbacks *callbacks, struct err *err)
{
    sockets->loop = loop;
    sockets->callbacks = *callbacks;
    if (interface) {
        if (!text_copy(sockets->only, sizeof sockets->only, interface) ||
            !(sockets->only_index = if_nametoindex(interface)))
            return err_set(err, "there is no network interface '%s'; `ip link` lists them",
                           interface);
        sockets->only_loopback = !strcmp(interface, "lo");
    }
    if (choose_port(sockets, port, err))
        return -1;
    sockets->group_ports[sockets->group_port_count++] = CLUSTER_DEFAULT_PORT;
    if (port &&
        port != CLUSTER_DEFAULT_PORT) /* it may be the only one that firewalls let through */
        sockets->group_ports[sockets->group_port_count++] = port;
    sockets->netlink = fd_watch_start(loop, open_netlink(), on_netlink, sockets);
    follow_interfaces(sockets);
    return 0;
}

void sockets_close(struct sockets *sockets)
{
    release_port(sockets);
    close_group_sockets(sockets);
    fd_watch_stop(&sockets->netlink);
    fd_watch_stop(&sockets->call_back);
    free(sockets->group_sockets.items);
    free(sockets->interfaces.all.items);
    *sockets = (struct sockets){0};
}

void sockets_send(const struct sockets *sockets, const struct address *to, struct span datagram)
{
    int fd = fd_watch_fd(address_is_v4(to) ? sockets->udp4 : sockets->udp6);
    if (sockets->only_loopback && !address_is_loopback(to))
        return;
    if (!address_needs_scope(to) || (to->scope && !*sockets->only)) {
        udp_send(fd, to, datagram, NULL, 0);
        return;
    }
    for (size_t i = 0; i < sockets->interfaces.all.count; i++) {
        struct address scoped = *to;
        scoped.scope = sockets->interfaces.all.items[i].index;
        if (interface_reaches(&sockets->interfaces.all.items[i], to))
            udp_send(fd, &scoped, datagram, NULL, 0);
    }
}

void sockets_announce(const struct sockets *sockets, const struct net_interface *iface,
                      struct span datagram, bool in_every_way)
{
    const struct address *own4 = interface_address(iface, true);
    for (size_t i = 0; i < sockets->group_port_count; i++) {
        uint16_t port = sockets->group_ports[i];
        struct address to4 = with_port(group4, port), to6 = with_port(group6, port);
        struct address to_all = with_port(broadcast, port);
        to6.scope = iface->index;
        if (own4)
            udp_send(fd_watch_fd(sockets->udp4), &to4, datagram, own4, iface->index);
        if (iface->is_loopback)
            continue;
        if (own4)
            udp_send(fd_watch_fd(sockets->udp4), &to_all, datagram, own4, iface->index);
        if (interface_address(iface, false) && (in_every_way || !own4))
            udp_send(fd_watch_fd(sockets->udp6), &to6, datagram, NULL, 0);
    }
}

size_t sockets_own_addresses(const struct sockets *sockets, struct address *out, size_t most)
{
    size_t count = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < sockets->interfaces.all.count && count < most; i++) {
            const struct net_interface *iface = &sockets->interfaces.all.items[i];
            const struct address *v4 = interface_address(iface, true),
                                 *v6 = interface_address(iface, false);
            const struct address *own = pass == 0 ? v4 : v4 ? NULL : v6;
            if (own && !iface->is_loopback)
                out[count++] = with_port(*own, sockets->port);
        }
    }
    if (!count)
        out[count++] = with_port(loopback, sockets->port);
    return count;
}
