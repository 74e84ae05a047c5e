/* The cluster state says until when the door is open, and on which subnets. Each member holds it
 * open only on the interfaces that had such a subnet when it heard of the opening, and only while
 * they stay plugged in: another network may well use the same numbers. */
#include "base/log.h"
#include "gossip/update.h"
#include "node/cluster/state.h"

bool door_is_open(const struct cluster *cluster)
{
    return cluster->joined && cluster->now < cluster->saved.state.door_until;
}

bool door_trusts(const struct cluster *cluster, const struct net_interface *iface)
{
    return iface && !cluster->saved.is_private && !iface->is_wireless && !iface->is_tunnel;
}

bool door_has_only_wireless(const struct cluster *cluster)
{
    const struct interfaces *interfaces = &cluster->sockets.interfaces;
    for (size_t i = 0; i < interfaces->all.count; i++)
        if (interface_is_lan(&interfaces->all.items[i]) && !interfaces->all.items[i].is_wireless)
            return false;
    return interfaces_have_lan(interfaces);
}

static bool is_named(const struct cluster_state *state, const struct net_interface *iface)
{
    for (size_t i = 0; i < iface->address_count; i++)
        for (size_t j = 0; j < state->network_count; j++)
            if (state->networks[j] == interface_network(&iface->addresses[i]))
                return true;
    return iface->is_loopback;
}

bool door_is_open_on(const struct cluster *cluster, const struct net_interface *iface)
{
    const struct door_interfaces *interfaces = &cluster->saved.door_interfaces;
    if (!iface || !door_is_open(cluster))
        return false;
    uint64_t carrier_id = interface_carrier_id(iface);
    for (size_t i = 0; i < interfaces->count; i++)
        if (interfaces->carrier_ids[i] == carrier_id)
            return is_named(&cluster->saved.state, iface);
    return false;
}

static void add_interface(struct door_interfaces *interfaces, const struct net_interface *iface)
{
    if (interfaces->count < DOOR_INTERFACES)
        interfaces->carrier_ids[interfaces->count++] = interface_carrier_id(iface);
}

/* Every network has the same link-local prefix, so that names only one which has nothing else. */
static void name_network(struct cluster_state *state, const struct net_interface *iface)
{
    size_t before = state->network_count;
    for (size_t i = 0; i < iface->address_count && state->network_count < CLUSTER_STATE_NETWORKS;
         i++)
        if (!address_needs_scope(&iface->addresses[i].address))
            state->networks[state->network_count++] = interface_network(&iface->addresses[i]);
    if (state->network_count == before && before < CLUSTER_STATE_NETWORKS)
        state->networks[state->network_count++] = interface_network(&iface->addresses[0]);
}

static void open_until(struct cluster *cluster, uint64_t until, bool asked)
{
    struct cluster_state *state = &cluster->saved.state;
    cluster_state_decide_door(state, until, randombytes_random());
    cluster->saved.door_interfaces = (struct door_interfaces){.serial = state->door_serial};
    for (size_t i = 0; until && i < cluster->sockets.interfaces.all.count; i++) {
        const struct net_interface *iface = &cluster->sockets.interfaces.all.items[i];
        if (asked ? iface->is_tunnel : !door_trusts(cluster, iface))
            continue;
        add_interface(&cluster->saved.door_interfaces, iface);
        if (!iface->is_loopback)
            name_network(state, iface);
    }
    state->has_had_door |= state->network_count > 0;
    cluster_state_changed(cluster);
    if (until)
        discovery_restart(cluster);
}

void door_decide(struct cluster *cluster, bool open, bool asked)
{
    open_until(cluster, open ? cluster->now + cluster->door.open_ms : 0, asked);
}

static void choose_interfaces(struct cluster *cluster)
{
    const struct cluster_state *state = &cluster->saved.state;
    cluster->saved.door_interfaces = (struct door_interfaces){.serial = state->door_serial};
    for (size_t i = 0; i < cluster->sockets.interfaces.all.count; i++) {
        const struct net_interface *iface = &cluster->sockets.interfaces.all.items[i];
        if (door_trusts(cluster, iface) && is_named(state, iface))
            add_interface(&cluster->saved.door_interfaces, iface);
    }
}

static bool has_trusted_lan(const struct cluster *cluster)
{
    const struct interfaces *interfaces = &cluster->sockets.interfaces;
    for (size_t i = 0; i < interfaces->all.count; i++)
        if (interface_is_lan(&interfaces->all.items[i]) &&
            door_trusts(cluster, &interfaces->all.items[i]))
            return true;
    return false;
}

void door_follow(struct cluster *cluster)
{
    struct door *door = &cluster->door;
    const struct cluster_state *state = &cluster->saved.state;
    bool open = door_is_open(cluster);
    struct door_interfaces *interfaces = &cluster->saved.door_interfaces;
    if (interfaces->serial != state->door_serial)
        choose_interfaces(cluster);
    for (size_t i = interfaces->count; i-- > 0;)
        if (!interfaces_find(&cluster->sockets.interfaces,
                             interfaces->carrier_ids[i] >> CARRIER_INDEX_SHIFT))
            interfaces->carrier_ids[i] = interfaces->carrier_ids[--interfaces->count];
    /* A door that opened before this run had any network belongs to the first that comes. */
    if (open && door->awaits_network && !state->network_count && has_trusted_lan(cluster))
        open_until(cluster, state->door_until, false);
    /* The first release did not store this. */
    if (open && state->network_count && !state->has_had_door) {
        cluster->saved.state.has_had_door = true;
        cluster_state_changed(cluster);
    }
    door->awaits_network = !has_trusted_lan(cluster);
    if (open && !door->was_open)
        log_info("the door is open for %u min: PCs on this network that run `mesh up` may join",
                 (unsigned)((state->door_until - cluster->now + 30000) / 60000));
    else if (!open && door->was_open)
        log_info("the door is shut; `mesh invite` lets more PCs in");
    door->was_open = open;
}
