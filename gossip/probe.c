/* Failure detection: ping one member a period, then ask others to, then suspect it. */
#include "gossip/state.h"

#define DIRECT_WAIT_MS 400
#define RELAYS 3
#define WORST_HEALTH 3
#define PERIODS_PER_SEARCH 4
#define FEW_MEMBERS 3

/* `asker`, if not NULL, is the node on whose behalf this goes; the ack names it again. */
static void send_probe(struct swim *swim, enum swim_message_type type, const struct node_id *id,
                       const struct address *to, uint32_t serial, const struct swim_peer *asker)
{
    struct swim_message message;
    message_begin(swim, &message, type, id, to);
    wire_put_uint(&message.fields, "q", serial);
    if (asker)
        wire_put_bytes(&message.fields, "for", span_of(&asker->update.member.id, sizeof *id));
    message_send(swim, &message, NULL);
}

void probe_greet(struct swim *swim, const struct node_id *id, const struct address *to)
{
    send_probe(swim, MESSAGE_PING, id, to, 0, NULL);
}

void probe_nudge(struct swim *swim, struct swim_peer *peer, const struct address *to)
{
    if (swim->now < peer->nudge_after)
        return;
    peer->nudge_after = swim->now + PROBE_PERIOD_MS;
    probe_greet(swim, &peer->update.member.id, to);
}

/* The dead may only be cut off. */
static void search_for_dead(struct swim *swim)
{
    size_t start = swim_random(swim, swim->peers.count);
    for (size_t i = 0; i < swim->peers.count; i++) {
        struct swim_peer *peer = swim->peers.items[(start + i) % swim->peers.count];
        if (peer->update.member.state == MEMBER_DEAD) {
            probe_nudge(swim, peer, &peer->update.member.address);
            return;
        }
    }
}

/* The next alive member in the order of ids, round the ring; NULL if there is none. */
static struct swim_peer *successor(const struct swim *swim)
{
    struct swim_peer *nearest = NULL;
    uint32_t own = id_tag(&swim->self.member.id), least = UINT32_MAX;
    for (size_t i = 0; i < swim->peers.count; i++) {
        struct swim_peer *peer = swim->peers.items[i];
        uint32_t distance = id_tag(&peer->update.member.id) - own;
        if (peer->update.member.state == MEMBER_ALIVE && distance <= least) {
            nearest = peer;
            least = distance;
        }
    }
    return nearest;
}

/* Left to chance, a member of a large mesh goes unprobed for five periods one time in 150. So every
 * other probe is of the successor, and each member is some node's. */
static struct swim_peer *choose_target(struct swim *swim)
{
    struct swim_probe *probe = &swim->probe;
    if (probe->next_target && probe->next_target->update.member.state == MEMBER_SUSPECT)
        return probe->next_target;
    struct swim_peer *next =
        probe->serial % 2 && swim->live_count > FEW_MEMBERS ? successor(swim) : NULL;
    return next ? next : members_next_live(swim, &probe->cursor);
}

static void begin_probe(struct swim *swim)
{
    struct swim_probe *probe = &swim->probe;
    struct swim_peer *target = choose_target(swim);
    uint64_t slowness = probe->ill_health + 1;
    probe->target = target;
    probe->next_target = NULL;
    probe->serial++;
    probe->relays_asked = probe->relays_heard = 0;
    probe->relay_at = target ? swim->now + DIRECT_WAIT_MS * slowness : NEVER;
    probe->end_at = swim->now + PROBE_PERIOD_MS * slowness;
    if (target)
        send_probe(swim, MESSAGE_PING, &target->update.member.id, &target->update.member.address,
                   probe->serial, NULL);
    if (probe->serial % PERIODS_PER_SEARCH == 0)
        search_for_dead(swim);
}

static void ask_relays(struct swim *swim)
{
    struct swim_probe *probe = &swim->probe;
    const struct member *target = &probe->target->update.member;
    size_t cursor = swim_random(swim, swim->peers.count);
    probe->relay_at = NEVER;
    probe->target->address_works = false;
    send_probe(swim, MESSAGE_PING, &target->id, &target->address, probe->serial, NULL);
    for (size_t i = 0; i < swim->live_count && probe->relays_asked < RELAYS; i++) {
        const struct swim_peer *relay = members_next_live(swim, &cursor);
        if (relay == probe->target || relay->update.member.state != MEMBER_ALIVE)
            continue;
        struct swim_message request;
        message_begin_to(swim, &request, MESSAGE_RELAY, relay);
        wire_put_uint(&request.fields, "q", probe->serial);
        wire_put_bytes(&request.fields, "who", span_of(&target->id, sizeof target->id));
        message_send(swim, &request, NULL);
        probe->relays_asked++;
    }
}

static void end_probe(struct swim *swim)
{
    struct swim_probe *probe = &swim->probe;
    if (!probe->target || !peer_is_live(probe->target)) {
        probe->ill_health -= probe->ill_health > 0;
        return;
    }
    if (probe->relays_asked && !probe->relays_heard)
        probe->ill_health += probe->ill_health < WORST_HEALTH;
    members_accuse(swim, probe->target, id_tag(&swim->self.member.id));
}

void probe_tick(struct swim *swim)
{
    if (swim->now >= swim->probe.relay_at) {
        ask_relays(swim);
    } else if (swim->now >= swim->probe.end_at) {
        end_probe(swim);
        begin_probe(swim);
    }
}

uint64_t probe_wake_at(const struct swim *swim)
{
    return MIN_OF(swim->probe.relay_at, swim->probe.end_at);
}

static struct swim_peer *peer_named(const struct swim *swim, const wire_value *message,
                                    const char *key)
{
    struct node_id id;
    return wire_exact(message, key, &id, sizeof id) ? members_find(swim, &id) : NULL;
}

static void answer_ping(struct swim *swim, const struct swim_peer *sender,
                        const struct address *from, const wire_value *ping)
{
    struct swim_message ack;
    struct node_id asker;
    message_begin(swim, &ack, MESSAGE_ACK, &sender->update.member.id, from);
    wire_put_uint(&ack.fields, "q", wire_u32(ping, "q"));
    if (wire_exact(ping, "for", &asker, sizeof asker))
        wire_put_bytes(&ack.fields, "for", span_of(&asker, sizeof asker));
    message_send(swim, &ack, NULL);
}

/* The target's record goes along: the asker may have an address for it that no longer works. */
static void forward_ack(struct swim *swim, const struct swim_peer *target, const wire_value *ack)
{
    const struct swim_peer *asker = peer_named(swim, ack, "for");
    if (!asker)
        return;
    struct swim_message message;
    message_begin_to(swim, &message, MESSAGE_ACK, asker);
    wire_put_uint(&message.fields, "q", wire_u32(ack, "q"));
    message_send(swim, &message, target);
}

void probe_receive(struct swim *swim, struct swim_peer *sender, const struct address *from,
                   const wire_value *message)
{
    struct swim_probe *probe = &swim->probe;
    uint32_t serial = wire_u32(message, "q");
    uint64_t type = wire_type(message);
    bool is_ours = serial == probe->serial && !wire_get(message, "for");
    if (sender == probe->target || (type == MESSAGE_ACK && is_ours)) {
        probe->target = NULL;
        probe->relay_at = NEVER;
    }
    if (type == MESSAGE_PING) {
        answer_ping(swim, sender, from, message);
    } else if (type == MESSAGE_ACK) {
        forward_ack(swim, sender, message);
    } else if (type == MESSAGE_RELAYING) {
        probe->relays_heard += is_ours;
    } else if (type == MESSAGE_RELAY) {
        const struct swim_peer *target = peer_named(swim, message, "who");
        send_probe(swim, MESSAGE_RELAYING, &sender->update.member.id, from, serial, NULL);
        if (target)
            send_probe(swim, MESSAGE_PING, &target->update.member.id,
                       &target->update.member.address, serial, sender);
    }
}
