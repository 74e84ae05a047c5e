/* The charter says until when the door is open, and on which subnets. Each member holds it open
 * only on the links that had such a subnet when it heard of the opening, and only while they stay
 * plugged in: another room's network may well use the same numbers. */
#include "base/log.h"
#include "gossip/update.h"
#include "node/cluster/state.h"

bool door_is_open(const struct room *room)
{
    return room->joined && room->now < room->membership.charter.door_until;
}

bool door_trusts(const struct room *room, const struct link *link)
{
    return link && !room->membership.is_private && !link->is_wireless && !link->is_tunnel;
}

bool door_has_only_wireless(const struct room *room)
{
    const struct links *links = &room->sockets.links;
    for (size_t i = 0; i < links->all.count; i++)
        if (link_is_lan(&links->all.items[i]) && !links->all.items[i].is_wireless)
            return false;
    return links_have_lan(links);
}

static bool is_named(const struct charter *charter, const struct link *link)
{
    for (size_t i = 0; i < link->address_count; i++)
        for (size_t j = 0; j < charter->network_count; j++)
            if (charter->networks[j] == link_network(&link->addresses[i]))
                return true;
    return link->is_loopback;
}

bool door_is_open_on(const struct room *room, const struct link *link)
{
    const struct door_links *links = &room->membership.door_links;
    if (!link || !door_is_open(room))
        return false;
    uint64_t plugging = link_plugging(link);
    for (size_t i = 0; i < links->count; i++)
        if (links->pluggings[i] == plugging)
            return is_named(&room->membership.charter, link);
    return false;
}

static void add_link(struct door_links *links, const struct link *link)
{
    if (links->count < DOOR_LINKS)
        links->pluggings[links->count++] = link_plugging(link);
}

/* Every network has the same link-local prefix, so that names only one which has nothing else. */
static void name_link(struct charter *charter, const struct link *link)
{
    size_t before = charter->network_count;
    for (size_t i = 0; i < link->address_count && charter->network_count < CHARTER_NETWORKS; i++)
        if (!address_needs_scope(&link->addresses[i].address))
            charter->networks[charter->network_count++] = link_network(&link->addresses[i]);
    if (charter->network_count == before && before < CHARTER_NETWORKS)
        charter->networks[charter->network_count++] = link_network(&link->addresses[0]);
}

static void open_until(struct room *room, uint64_t until, bool asked)
{
    struct charter *charter = &room->membership.charter;
    charter_decide_door(charter, until, randombytes_random());
    room->membership.door_links = (struct door_links){.serial = charter->door_serial};
    for (size_t i = 0; until && i < room->sockets.links.all.count; i++) {
        const struct link *link = &room->sockets.links.all.items[i];
        if (asked ? link->is_tunnel : !door_trusts(room, link))
            continue;
        add_link(&room->membership.door_links, link);
        if (!link->is_loopback)
            name_link(charter, link);
    }
    charter->has_had_door |= charter->network_count > 0;
    room_amend_charter(room);
    if (until)
        discovery_restart(room);
}

void door_decide(struct room *room, bool open, bool asked)
{
    open_until(room, open ? room->now + room->door.open_ms : 0, asked);
}

static void choose_links(struct room *room)
{
    const struct charter *charter = &room->membership.charter;
    room->membership.door_links = (struct door_links){.serial = charter->door_serial};
    for (size_t i = 0; i < room->sockets.links.all.count; i++) {
        const struct link *link = &room->sockets.links.all.items[i];
        if (door_trusts(room, link) && is_named(charter, link))
            add_link(&room->membership.door_links, link);
    }
}

static bool has_trusted_lan(const struct room *room)
{
    const struct links *links = &room->sockets.links;
    for (size_t i = 0; i < links->all.count; i++)
        if (link_is_lan(&links->all.items[i]) && door_trusts(room, &links->all.items[i]))
            return true;
    return false;
}

void door_follow(struct room *room)
{
    struct door *door = &room->door;
    const struct charter *charter = &room->membership.charter;
    bool open = door_is_open(room);
    struct door_links *links = &room->membership.door_links;
    if (links->serial != charter->door_serial)
        choose_links(room);
    for (size_t i = links->count; i-- > 0;)
        if (!links_find(&room->sockets.links, links->pluggings[i] >> PLUGGING_INDEX_SHIFT))
            links->pluggings[i] = links->pluggings[--links->count];
    /* A door that opened before this run had any network belongs to the first that comes. */
    if (open && door->awaits_network && !charter->network_count && has_trusted_lan(room))
        open_until(room, charter->door_until, false);
    /* The first release did not store this. */
    if (open && charter->network_count && !charter->has_had_door) {
        room->membership.charter.has_had_door = true;
        room_amend_charter(room);
    }
    door->awaits_network = !has_trusted_lan(room);
    if (open && !door->was_open)
        log_info("the door is open for %u min: PCs on this network that run `mesh up` may join",
                 (unsigned)((charter->door_until - room->now + 30000) / 60000));
    else if (!open && door->was_open)
        log_info("the door is shut; `mesh invite` lets more PCs in");
    door->was_open = open;
}
