/* Failure detection: ping one member a period, then ask others to, then suspect it. */
#include "gossip/state.h"

#define DIRECT_WAIT_MS 400
#define RELAYS 3
#define WORST_HEALTH 3
#define PERIODS_PER_SEARCH 4
#define FEW_MEMBERS 3

static void send_probe(struct swim *swim, enum swim_message_type type, const struct node_id *id,
                       const struct address *to, struct probe_fields fields)
{
    struct swim_message message;
    message_begin(swim, &message, type, id, to);
    WIRE_WRITE(&message.fields, probe_fields, &fields);
    message_send(swim, &message, NULL);
}

static void ping(struct swim *swim, const struct member *target, struct probe_fields fields)
{
    send_probe(swim, MESSAGE_PING, &target->id, &target->address, fields);
}

void probe_greet(struct swim *swim, const struct node_id *id, const struct address *to)
{
    send_probe(swim, MESSAGE_PING, id, to, (struct probe_fields){0});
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
        ping(swim, &target->update.member, (struct probe_fields){.serial = probe->serial});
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
    ping(swim, target, (struct probe_fields){.serial = probe->serial});
    for (size_t i = 0; i < swim->live_count && probe->relays_asked < RELAYS; i++) {
        const struct swim_peer *relay = members_next_live(swim, &cursor);
        if (relay == probe->target || relay->update.member.state != MEMBER_ALIVE)
            continue;
        send_probe(swim, MESSAGE_RELAY, &relay->update.member.id, &relay->update.member.address,
                   (struct probe_fields){.serial = probe->serial,
                                         .target = span_of(&target->id, sizeof target->id)});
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

static struct swim_peer *peer_named(const struct swim *swim, struct span bytes)
{
    struct node_id id;
    return span_to_bytes(bytes, &id, sizeof id) ? members_find(swim, &id) : NULL;
}

void probe_receive(struct swim *swim, struct swim_peer *sender, const struct address *from,
                   const wire_value *message)
{
    struct swim_probe *probe = &swim->probe;
    const struct node_id *id = &sender->update.member.id;
    struct probe_fields fields = WIRE_READ(probe_fields, message);
    struct probe_fields reply = {.serial = fields.serial};
    const struct swim_peer *asker = peer_named(swim, fields.asker);
    const struct swim_peer *target = peer_named(swim, fields.target);
    uint64_t type = wire_type(message);
    bool is_ours = fields.serial == probe->serial && !fields.asker.size;
    if (sender == probe->target || (type == MESSAGE_ACK && is_ours)) {
        probe->target = NULL;
        probe->relay_at = NEVER;
    }
    if (type == MESSAGE_PING) {
        if (fields.asker.size == sizeof *id)
            reply.asker = fields.asker;
        send_probe(swim, MESSAGE_ACK, id, from, reply);
    } else if (type == MESSAGE_ACK && asker) {
        /* The sender's update goes along: the asker may have a stale address for it. */
        struct swim_message ack;
        message_begin_to(swim, &ack, MESSAGE_ACK, asker);
        WIRE_WRITE(&ack.fields, probe_fields, &reply);
        message_send(swim, &ack, sender);
    } else if (type == MESSAGE_RELAYING) {
        probe->relays_heard += is_ours;
    } else if (type == MESSAGE_RELAY) {
        send_probe(swim, MESSAGE_RELAYING, id, from, reply);
        reply.asker = span_of(id, sizeof *id);
        if (target)
            ping(swim, &target->update.member, reply);
    }
}
