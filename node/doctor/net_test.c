#include "node/doctor/net_test.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "gossip/update.h"
#include "node/io/tcp.h"
#include "node/cluster/reachability.h"
#include "node/cluster/cluster.h"
#include "node/io/udp.h"

#define MOST_PEERS 256
/* Longer than TCP waits before it repeats a lost SYN. */
#define TCP_WAIT_MS 1500
#define UDP_ROUNDS 4
#define UDP_ROUND_MS 300
#define MOST_CALLERS 3

static bool is_on_this_pc(const struct links *links, const struct address *address)
{
    for (size_t i = 0; i < links->all.count; i++) {
        const struct link *link = &links->all.items[i];
        for (size_t k = 0; k < link->address_count; k++)
            if (!memcmp(link->addresses[k].address.ip, address->ip, sizeof address->ip))
                return true;
    }
    return address_is_loopback(address);
}

static const struct link *link_to(const struct sounding *sounding, const struct address *address)
{
    for (size_t i = 0; i < sounding->links.all.count; i++)
        if (link_reaches(&sounding->links.all.items[i], address))
            return &sounding->links.all.items[i];
    return NULL;
}

static const char *interface_of(const struct sounding *sounding)
{
    return sounding->report->interface[0] ? sounding->report->interface : NULL;
}

void sounding_open(struct sounding *sounding, const struct report *report)
{
    *sounding = (struct sounding){.report = report, .udp = {-1, -1}};
    links_scan(&sounding->links, interface_of(sounding));
    for (size_t i = 0; i < report->peers.count && sounding->peers.count < MOST_PEERS; i++) {
        const struct member *member = &report->peers.items[i];
        const struct link *link = link_to(sounding, &member->address);
        struct sounded_peer peer = {.member = member, .address = member->address};
        peer.is_on_this_pc = is_on_this_pc(&sounding->links, &peer.address);
        if (link && address_needs_scope(&peer.address))
            peer.address.scope = link->index;
        if (member->state != MEMBER_LEFT && peer.address.port &&
            !address_is_tunnel(&peer.address) &&
            (peer.is_on_this_pc || strcmp(report->interface, "lo") != 0))
            VEC_PUSH(sounding->peers, peer);
    }
}

void sounding_close(struct sounding *sounding)
{
    for (size_t i = 0; i < COUNT_OF(sounding->udp); i++)
        if (sounding->udp[i] >= 0)
            close(sounding->udp[i]);
    free(sounding->links.all.items);
    free(sounding->peers.items);
}

static bool poll_until(struct pollfd *watched, size_t count, uint64_t deadline)
{
    uint64_t now = clock_ms();
    return now < deadline && poll(watched, count, (int)(deadline - now)) > 0;
}

void sounding_try_tcp(struct sounding *sounding)
{
    struct pollfd calls[MOST_PEERS];
    size_t count = sounding->peers.count, waiting = 0;
    for (size_t i = 0; i < count; i++) {
        int fd = tcp_connect(&sounding->peers.items[i].address, interface_of(sounding), NULL);
        calls[i] = (struct pollfd){.fd = fd, .events = POLLOUT};
        waiting += fd >= 0;
    }
    for (uint64_t end = clock_ms() + TCP_WAIT_MS; waiting && poll_until(calls, count, end);) {
        for (size_t i = 0; i < count; i++) {
            if (!calls[i].revents)
                continue;
            sounding->peers.items[i].takes_tcp = !(calls[i].revents & POLLERR);
            close(calls[i].fd);
            calls[i].fd = -1;
            waiting--;
        }
    }
    for (size_t i = 0; i < count; i++)
        if (calls[i].fd >= 0)
            close(calls[i].fd);
}

static int socket_for(struct sounding *sounding, const struct address *to)
{
    bool is_v4 = address_is_v4(to);
    struct address any = {0};
    if (is_v4)
        any.ip[10] = any.ip[11] = 0xff;
    if (sounding->udp[is_v4] < 0)
        sounding->udp[is_v4] = socket_bind(SOCK_DGRAM, &any, sounding->report->interface);
    return sounding->udp[is_v4];
}

/* With a link, it leaves by that one. */
static void send_seek(struct sounding *sounding, const struct address *to, const struct link *link)
{
    struct buf seek = {0};
    struct node_id last; /* no node waits for this one to found a mesh */
    memset(&last, 0xff, sizeof last);
    knock_write_seek(&last, &seek);
    udp_send(socket_for(sounding, to), to, buf_span(&seek), link ? link_address(link, true) : NULL,
             link ? link->index : 0);
    buf_free(&seek);
}

/* The next peer on another PC from which a datagram comes, or NULL at the deadline. */
static struct sounded_peer *await_answer(struct sounding *sounding, uint64_t deadline)
{
    struct pollfd ears[] = {{.fd = sounding->udp[0], .events = POLLIN},
                            {.fd = sounding->udp[1], .events = POLLIN}};
    struct udp_packet packet;
    while (poll_until(ears, COUNT_OF(ears), deadline)) {
        if (!udp_receive(ears[!ears[0].revents].fd, &packet))
            continue;
        for (size_t i = 0; i < sounding->peers.count; i++) {
            struct sounded_peer *peer = &sounding->peers.items[i];
            if (!peer->is_on_this_pc && address_equal(&peer->address, &packet.from))
                return peer;
        }
    }
    return NULL;
}

void sounding_try_udp(struct sounding *sounding)
{
    for (int round = 0; round < UDP_ROUNDS; round++) {
        size_t silent = 0;
        for (size_t i = 0; i < sounding->peers.count; i++) {
            const struct sounded_peer *peer = &sounding->peers.items[i];
            if (!peer->is_on_this_pc && !peer->answers_udp) {
                send_seek(sounding, &peer->address, NULL);
                silent++;
            }
        }
        uint64_t deadline = clock_ms() + UDP_ROUND_MS;
        for (struct sounded_peer *peer; silent && (peer = await_answer(sounding, deadline));) {
            silent -= !peer->answers_udp;
            peer->answers_udp = true;
        }
    }
}

bool sounding_ask_for_calls(struct sounding *sounding)
{
    struct buf request = {0};
    size_t asked = 0;
    call_back_write(&sounding->report->self.id, &request);
    for (size_t i = 0; i < sounding->peers.count && asked < MOST_CALLERS; i++) {
        const struct sounded_peer *peer = &sounding->peers.items[i];
        if (peer->answers_udp && peer->member->state == MEMBER_ALIVE) {
            udp_send(socket_for(sounding, &peer->address), &peer->address, buf_span(&request), NULL,
                     0);
            asked++;
        }
    }
    buf_free(&request);
    return asked;
}

static bool has_neighbour_on(const struct sounding *sounding, const struct link *link)
{
    for (size_t i = 0; i < sounding->peers.count; i++) {
        const struct sounded_peer *peer = &sounding->peers.items[i];
        if (peer->answers_udp && address_is_v4(&peer->address) &&
            link_reaches(link, &peer->address))
            return true;
    }
    return false;
}

/* To both ports on which nodes announce themselves. Returns whether anybody could answer. */
static bool seek_in_group(struct sounding *sounding, struct address group)
{
    const uint16_t ports[] = {ROOM_DEFAULT_PORT, sounding->report->self.address.port};
    bool is_sent = false;
    for (size_t i = 0; i < sounding->links.all.count; i++) {
        const struct link *link = &sounding->links.all.items[i];
        if (!link_is_lan(link) || !has_neighbour_on(sounding, link))
            continue;
        for (size_t k = ports[0] == ports[1]; k < COUNT_OF(ports); k++) {
            group.port = ports[k];
            send_seek(sounding, &group, link);
        }
        is_sent = true;
    }
    return is_sent;
}

int sounding_try_group(struct sounding *sounding, struct address group)
{
    /* Late answers to what was sent before. */
    for (uint64_t deadline = clock_ms() + 50; await_answer(sounding, deadline);)
        continue;
    for (int round = 0; round < UDP_ROUNDS; round++) {
        if (!seek_in_group(sounding, group))
            return -1;
        if (await_answer(sounding, clock_ms() + UDP_ROUND_MS))
            return 1;
    }
    return 0;
}
