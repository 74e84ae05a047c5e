/* A kernel completes connections for a process that gets no CPU, and refuses them for one that is
 * gone. That tells a starved member from a dead one. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gossip/update.h"
#include "node/cluster/state.h"

#define MOST_PINGS 16
#define LOOK_EVERY_MS 100
#define PING_MS 1500

void tcp_ping_start(struct cluster *cluster, const struct member *member)
{
    struct sockaddr_storage name;
    socklen_t size = address_to_socket(&member->address, &name);
    if (cluster->tcp_pings.count >= MOST_PINGS ||
        (cluster->sockets.only_loopback && !address_is_loopback(&member->address)))
        return;
    int fd = socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    (void)!connect(fd, (struct sockaddr *)&name, size); /* the result is looked at later */
    VEC_PUSH(cluster->tcp_pings, ((struct tcp_ping){fd, member->id, cluster->now + PING_MS}));
    cluster_wake_at(cluster, cluster->now + LOOK_EVERY_MS);
}

static bool is_connected(int fd)
{
    struct sockaddr_storage name;
    socklen_t size = sizeof name;
    return !getpeername(fd, (struct sockaddr *)&name, &size);
}

void tcp_pings_tick(struct cluster *cluster)
{
    for (size_t i = cluster->tcp_pings.count; i-- > 0;) {
        const struct tcp_ping *ping = &cluster->tcp_pings.items[i];
        bool has_answered = is_connected(ping->fd);
        if (has_answered)
            swim_tcp_ping_answered(cluster->swim, cluster->now, &ping->id);
        if (has_answered || cluster->now >= ping->until) {
            close(ping->fd);
            VEC_SWAP_REMOVE(cluster->tcp_pings, i);
        }
    }
    if (cluster->tcp_pings.count)
        cluster_wake_at(cluster, cluster->now + LOOK_EVERY_MS);
}

void tcp_pings_free(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->tcp_pings.count; i++)
        close(cluster->tcp_pings.items[i].fd);
    free(cluster->tcp_pings.items);
}
