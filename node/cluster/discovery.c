/* When a node announces itself, and to whom. */
#include "node/cluster/state.h"

#define FIRST_PAUSE_MS 125
#define QUICK_ROUNDS 5
#define PAUSE_MS 3000
#define OUTSIDE_PAUSE_MS 2000

void discovery_restart(struct room *room)
{
    struct discovery *discovery = &room->discovery;
    discovery->round = 0;
    discovery->announce_at = discovery->call_at = room->now;
}

static uint64_t next_round_at(const struct room *room)
{
    unsigned round = room->discovery.round;
    if (round < QUICK_ROUNDS)
        return room->now + (room->joined ? (uint64_t)FIRST_PAUSE_MS << round : FIRST_PAUSE_MS);
    return room->now + (room->joined ? PAUSE_MS + randombytes_uniform(PAUSE_MS) : OUTSIDE_PAUSE_MS);
}

/* So a network hears one announcement every few seconds, however many members it has. */
void discovery_hold_back(struct room *room)
{
    if (room->discovery.round >= QUICK_ROUNDS)
        room->discovery.announce_at = next_round_at(room);
}

static void seal_hello(struct room *room, bool direct, struct buf *out)
{
    struct buf hello = {0};
    swim_write_hello(&hello, direct);
    if (room->joined)
        datagram_seal(&room->sealer, buf_span(&hello), out);
    buf_free(&hello);
}

static void announce(struct room *room)
{
    const struct sockets *sockets = &room->sockets;
    bool in_every_way = room->discovery.round > 0; /* IPv4 gets a head start */
    struct buf hello = {0}, plain = {0};
    seal_hello(room, false, &hello);
    for (size_t i = 0; i < sockets->links.all.count; i++) {
        const struct link *link = &sockets->links.all.items[i];
        if (!sockets_use_link(sockets, link))
            continue;
        plain.size = 0;
        knock_write_announcement(room, link, &plain);
        if (plain.size)
            sockets_announce(sockets, link, buf_span(&plain), in_every_way);
        if (hello.size)
            sockets_announce(sockets, link, buf_span(&hello), in_every_way);
    }
    buf_free(&hello);
    buf_free(&plain);
}

static bool has_member_at(const struct room *room, const struct address *address)
{
    for (size_t i = 0; i < room_member_count(room); i++) {
        const struct member *member = room_member_at(room, i);
        if (member->state == MEMBER_ALIVE && address_equal(&member->address, address))
            return true;
    }
    return false;
}

static void call(struct room *room, const struct address *addresses, size_t count)
{
    struct buf hello = {0}, plain = {0};
    seal_hello(room, true, &hello);
    knock_write_announcement(room, NULL, &plain);
    for (size_t i = 0; i < count; i++) {
        if (has_member_at(room, &addresses[i]))
            continue;
        if (plain.size)
            sockets_send(&room->sockets, &addresses[i], buf_span(&plain));
        if (hello.size)
            sockets_send(&room->sockets, &addresses[i], buf_span(&hello));
    }
    buf_free(&hello);
    buf_free(&plain);
}

/* When a whole room starts at once, every announcement costs every PC. So those who have found
 * company skip their quick repeats, and so do seekers that wait for another to found. */
static bool is_redundant(const struct room *room)
{
    unsigned round = room->discovery.round;
    if (round == 0 || round >= QUICK_ROUNDS)
        return false;
    if (!room->joined)
        return room->door.defers && round != QUICK_ROUNDS - 1;
    return room->swim && randombytes_uniform((uint32_t)swim_live_count(room->swim) + 1) > 2;
}

uint64_t discovery_tick(struct room *room)
{
    struct discovery *discovery = &room->discovery;
    if (room->now >= discovery->call_at) {
        call(room, discovery->peers.all.items, discovery->peers.all.count);
        if (room->swim && (discovery->round < QUICK_ROUNDS || !swim_live_count(room->swim)))
            call(room, room->membership.contacts, room->membership.contact_count);
        discovery->call_at = next_round_at(room);
    }
    if (room->now >= discovery->announce_at) {
        if (!is_redundant(room))
            announce(room);
        discovery->announce_at = next_round_at(room);
        discovery->round += discovery->round < QUICK_ROUNDS;
    }
    return MIN_OF(discovery->announce_at, discovery->call_at);
}
