/* When a node announces itself, and to whom. */
#include "node/cluster/state.h"

#define FIRST_PAUSE_MS 125
#define QUICK_ROUNDS 5
#define PAUSE_MS 3000
#define OUTSIDE_PAUSE_MS 2000

void discovery_restart(struct cluster *cluster)
{
    struct discovery *discovery = &cluster->discovery;
    discovery->round = 0;
    discovery->announce_at = discovery->call_at = cluster->now;
}

static uint64_t next_round_at(const struct cluster *cluster)
{
    unsigned round = cluster->discovery.round;
    if (round < QUICK_ROUNDS)
        return cluster->now +
               (cluster->joined ? (uint64_t)FIRST_PAUSE_MS << round : FIRST_PAUSE_MS);
    return cluster->now +
           (cluster->joined ? PAUSE_MS + randombytes_uniform(PAUSE_MS) : OUTSIDE_PAUSE_MS);
}

/* So a network hears one announcement every few seconds, however many members it has. */
void discovery_hold_back(struct cluster *cluster)
{
    if (cluster->discovery.round >= QUICK_ROUNDS)
        cluster->discovery.announce_at = next_round_at(cluster);
}

static void seal_hello(struct cluster *cluster, bool direct, struct buf *out)
{
    struct buf hello = {0};
    swim_write_hello(&hello, direct);
    if (cluster->joined)
        datagram_seal(&cluster->sealer, buf_span(&hello), out);
    buf_free(&hello);
}

static void announce(struct cluster *cluster)
{
    const struct sockets *sockets = &cluster->sockets;
    bool in_every_way = cluster->discovery.round > 0; /* IPv4 gets a head start */
    struct buf hello = {0}, plain = {0};
    seal_hello(cluster, false, &hello);
    for (size_t i = 0; i < sockets->interfaces.all.count; i++) {
        const struct net_interface *iface = &sockets->interfaces.all.items[i];
        if (!sockets_use_interface(sockets, iface))
            continue;
        plain.size = 0;
        join_write_announcement(cluster, iface, &plain);
        if (plain.size)
            sockets_announce(sockets, iface, buf_span(&plain), in_every_way);
        if (hello.size)
            sockets_announce(sockets, iface, buf_span(&hello), in_every_way);
    }
    buf_free(&hello);
    buf_free(&plain);
}

static bool has_member_at(const struct cluster *cluster, const struct address *address)
{
    for (size_t i = 0; i < cluster_member_count(cluster); i++) {
        const struct member *member = cluster_member_at(cluster, i);
        if (member->state == MEMBER_ALIVE && address_equal(&member->address, address))
            return true;
    }
    return false;
}

static void call(struct cluster *cluster, const struct address *addresses, size_t count)
{
    struct buf hello = {0}, plain = {0};
    seal_hello(cluster, true, &hello);
    join_write_announcement(cluster, NULL, &plain);
    for (size_t i = 0; i < count; i++) {
        if (has_member_at(cluster, &addresses[i]))
            continue;
        if (plain.size)
            sockets_send(&cluster->sockets, &addresses[i], buf_span(&plain));
        if (hello.size)
            sockets_send(&cluster->sockets, &addresses[i], buf_span(&hello));
    }
    buf_free(&hello);
    buf_free(&plain);
}

/* When a whole classroom starts at once, every announcement costs every PC. So those who have found
 * company skip their quick repeats, and so do seekers that wait for another to found. */
static bool is_redundant(const struct cluster *cluster)
{
    unsigned round = cluster->discovery.round;
    if (round == 0 || round >= QUICK_ROUNDS)
        return false;
    if (!cluster->joined)
        return cluster->door.defers && round != QUICK_ROUNDS - 1;
    return cluster->swim && randombytes_uniform((uint32_t)swim_live_count(cluster->swim) + 1) > 2;
}

uint64_t discovery_tick(struct cluster *cluster)
{
    struct discovery *discovery = &cluster->discovery;
    if (cluster->now >= discovery->call_at) {
        call(cluster, discovery->peers.all.items, discovery->peers.all.count);
        if (cluster->swim && (discovery->round < QUICK_ROUNDS || !swim_live_count(cluster->swim)))
            call(cluster, cluster->saved.contacts, cluster->saved.contact_count);
        discovery->call_at = next_round_at(cluster);
    }
    if (cluster->now >= discovery->announce_at) {
        if (!is_redundant(cluster))
            announce(cluster);
        discovery->announce_at = next_round_at(cluster);
        discovery->round += discovery->round < QUICK_ROUNDS;
    }
    return MIN_OF(discovery->announce_at, discovery->call_at);
}
