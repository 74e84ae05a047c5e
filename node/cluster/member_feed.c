/* Every message to a guest is a PEER_ROSTER with news of this node, of other members, or both. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "gossip/update.h"
#include "node/proto/peer.h"
#include "node/cluster/guest.h"
#include "node/cluster/ticket_reply.h"
#include "node/io/send.h"

#define MOST_FOLLOWERS 512
/* Under one name from one address, which may be a class behind a NAT. */
#define MOST_ALIKE 64
#define MOST_BACKLOG (2 * MIB)

struct follower {
    struct room *room;
    struct channel *channel;
};

static bool same_ip(const struct address *a, const struct address *b)
{
    return !memcmp(a->ip, b->ip, sizeof a->ip);
}

static bool is_on_this_pc(const struct room *room, const struct address *address)
{
    const struct links *links = &room->sockets.links;
    for (size_t i = 0; i < links->all.count; i++)
        for (size_t j = 0; j < links->all.items[i].address_count; j++)
            if (same_ip(&links->all.items[i].addresses[j].address, address))
                return true;
    return address_is_loopback(address);
}

static void write_self(const struct room *room, enum member_state state, struct wire_out *out)
{
    struct record self = {.member = {.id = room->id, .state = state, .vitals = room->vitals}};
    record_write(&self, out, "self");
}

static struct wire_out begin_members(const struct room *room, const struct address *reader,
                                     struct wire_out *out)
{
    wire_put_bool(out, "had_door", room_has_had_door(room));
    wire_put_bool(out, "local", is_on_this_pc(room, reader));
    return wire_put_array(out, "members");
}

static void write_member(const struct member *member, struct wire_out *members)
{
    struct wire_out entry = wire_put_map(members, NULL);
    if (member->address.scope)
        wire_put_uint(&entry, "scope", member->address.scope);
    record_write(&(struct record){.member = *member}, &entry, "record");
}

static void write_all(const struct room *room, const struct address *reader, struct wire_out *out)
{
    write_self(room, MEMBER_ALIVE, out);
    struct wire_out members = begin_members(room, reader, out);
    for (size_t i = 0; i < room_member_count(room); i++)
        write_member(room_member_at(room, i), &members);
}

static void forget(struct follower *follower)
{
    struct room *room = follower->room;
    for (size_t i = 0; i < room->followers.count; i++)
        if (room->followers.items[i] == follower)
            VEC_SWAP_REMOVE(room->followers, i);
    free(follower);
}

static void drop(struct follower *follower)
{
    channel_close(follower->channel);
    forget(follower);
}

static void on_closed(void *context, const char *why)
{
    (void)why;
    forget(context);
}

static bool has_room_for(const struct room *room, const struct channel_peer *peer)
{
    size_t alike = 0;
    for (size_t i = 0; i < room->followers.count; i++) {
        const struct channel_peer *other = channel_peer(room->followers.items[i]->channel);
        alike += same_ip(&other->address, &peer->address) && !strcmp(other->guest, peer->guest);
    }
    return alike < MOST_ALIKE && room->followers.count < MOST_FOLLOWERS;
}

void room_serve_roster(struct room *room, struct channel *channel, const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.closed = on_closed};
    (void)message;
    if (!room->joined || !has_room_for(room, channel_peer(channel))) {
        channel_close(channel);
        return;
    }
    struct follower *follower = mem_new(sizeof *follower);
    *follower = (struct follower){room, channel};
    VEC_PUSH(room->followers, follower);
    channel_listen(channel, &callbacks, follower);
    struct buf roster = {0};
    struct wire_out out = wire_begin_message(&roster, PEER_ROSTER);
    write_all(room, &channel_peer(channel)->address, &out);
    send_and_free(channel, &roster);
}

void roster_member_changed(struct room *room, const struct member *member)
{
    for (size_t i = 0; i < room->followers.count; i++) {
        struct channel *channel = room->followers.items[i]->channel;
        struct buf news = {0};
        struct wire_out out = wire_begin_message(&news, PEER_ROSTER);
        struct wire_out members = begin_members(room, &channel_peer(channel)->address, &out);
        write_member(member, &members);
        send_and_free(channel, &news);
    }
}

static void tell_of_self(struct room *room, enum member_state state)
{
    struct buf news = {0};
    struct wire_out out = wire_begin_message(&news, PEER_ROSTER);
    wire_put_bool(&out, "had_door", room_has_had_door(room));
    write_self(room, state, &out);
    for (size_t i = 0; i < room->followers.count; i++)
        channel_send(room->followers.items[i]->channel, buf_span(&news));
    buf_free(&news);
    room->followers_told_at = room->now;
}

void roster_beat(struct room *room, bool vitals_changed)
{
    for (size_t i = room->followers.count; i-- > 0;)
        if (channel_backlog(room->followers.items[i]->channel) > MOST_BACKLOG)
            drop(room->followers.items[i]);
    if (room->followers.count &&
        (vitals_changed || room->now >= room->followers_told_at + ROSTER_BEAT_MS))
        tell_of_self(room, MEMBER_ALIVE);
}

void roster_drop_followers(struct room *room, bool is_leaving)
{
    if (is_leaving)
        tell_of_self(room, MEMBER_LEFT);
    while (room->followers.count) {
        struct follower *follower = room->followers.items[--room->followers.count];
        channel_close(follower->channel);
        free(follower);
    }
}

/* Loopback outlasts a change of address, but a node that keeps to one interface is not on it. */
static struct address local_address(const struct sockets *sockets)
{
    struct address address = {.ip = {[10] = 0xff, 0xff, 127, 0, 0, 1}, .port = sockets->port};
    if (sockets->only[0])
        sockets_own_addresses(sockets, &address, 1);
    return address;
}

int room_write_pass(const struct room *room, const char *name, uint32_t seconds,
                    struct wire_out *out, struct err *err)
{
    if (!room->joined || room->key_is_new)
        return err_set(err, "this PC's system node is not a member of a mesh; see `mesh status`");
    struct address address = local_address(&room->sockets);
    uint8_t packed[PACKED_ADDRESS_MOST];
    struct ticket ticket;
    struct buf label = {0};
    ticket_issue(&ticket, &room->membership.key, name,
                 ticket_expiry((uint64_t)time(NULL), seconds));
    ticket_write_label(&ticket, &label);
    wire_put_bytes(out, "label", buf_span(&label));
    wire_put_bytes(out, "secret", span_of(ticket.secret, sizeof ticket.secret));
    wire_put_bytes(out, "id", span_of(&room->id, sizeof room->id));
    wire_put_bytes(out, "address", span_of(packed, address_pack(&address, packed)));
    wire_put_uint(out, "scope", address.scope);
    write_all(room, &address, out);
    sodium_memzero(&ticket, sizeof ticket);
    buf_free(&label);
    return 0;
}
