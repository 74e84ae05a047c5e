#include <string.h>

#include "gossip/update.h"
#include "node/cluster/guest.h"

#define LISTED_AFTER_END_MS 120000

static bool is_living(const struct member *member)
{
    return member->state < MEMBER_DEAD;
}

static struct host *find_or_add(struct guest *guest, const struct node_id *id)
{
    for (size_t i = 0; i < guest->hosts.count; i++)
        if (node_id_equal(&guest->hosts.items[i].member.id, id))
            return &guest->hosts.items[i];
    if (guest->hosts.count >= LIMIT_MEMBERS)
        return NULL;
    VEC_PUSH(guest->hosts, ((struct host){.member = {.id = *id, .state = MEMBER_DEAD}}));
    return &guest->hosts.items[guest->hosts.count - 1];
}

static void update(struct guest *guest, struct member member)
{
    struct room *room = guest->room;
    struct host *host = room->closed ? NULL : find_or_add(guest, &member.id);
    /* An id is never used again, so news of one that has left is old. */
    if (!host || host->member.state == MEMBER_LEFT)
        return;
    bool differs = host->member.state != member.state ||
                   !address_equal(&host->member.address, &member.address) ||
                   !vitals_equal(&host->member.vitals, &member.vitals);
    host->member = member;
    host->lapses_at = is_living(&member) ? ROOM_NEVER : room->now + LISTED_AFTER_END_MS;
    if (differs)
        room->callbacks.member_changed(room->callbacks.context, &member);
}

/* Loopback and interface numbers mean the same only on the teller's own PC. */
static struct address as_seen_here(struct address address, const wire_value *entry, bool is_local,
                                   const struct address *from)
{
    if (address_needs_scope(&address)) {
        address.scope = is_local ? wire_u32(entry, "scope") : from->scope;
    } else if (address_is_loopback(&address) && !is_local) {
        memcpy(address.ip, from->ip, sizeof address.ip);
        address.scope = from->scope;
    }
    return address;
}

void hosts_read(struct guest *guest, const wire_value *roster, const struct address *from)
{
    struct record record;
    guest->room->membership.charter.has_had_door |= wire_bool(roster, "had_door");
    if (record_read(&record, wire_get(roster, "self"))) {
        record.member.address = *from;
        update(guest, record.member);
    }
    const wire_value *entries = wire_get(roster, "members");
    for (size_t i = 0; i < wire_count(entries) && i < LIMIT_MEMBERS; i++) {
        const wire_value *entry = wire_at(entries, i);
        if (!record_read(&record, wire_get(entry, "record")) || !record.member.address.port)
            continue;
        record.member.address =
            as_seen_here(record.member.address, entry, wire_bool(roster, "local"), from);
        update(guest, record.member);
    }
}

void hosts_doubt(struct guest *guest, uint64_t when)
{
    for (size_t i = 0; i < guest->hosts.count; i++) {
        struct host *host = &guest->hosts.items[i];
        if (is_living(&host->member))
            host->lapses_at = MIN_OF(host->lapses_at, when);
    }
}

void hosts_tick(struct guest *guest)
{
    for (size_t i = guest->hosts.count; i-- > 0;) {
        struct member member = guest->hosts.items[i].member;
        if (guest->room->now < guest->hosts.items[i].lapses_at)
            continue;
        if (is_living(&member)) {
            member.state = MEMBER_DEAD;
            update(guest, member);
        } else if (guest->is_following) { /* until then, its address is still worth a call */
            VEC_SWAP_REMOVE(guest->hosts, i);
        }
    }
}
