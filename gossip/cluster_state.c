#include "gossip/cluster_state.h"

#define LONGEST_OPENING_MS ((uint64_t)24 * 3600 * 1000)

enum {
    AT_SETTLED,
    AT_SERIAL,
    AT_TIME_LEFT,
    AT_NETWORKS,
};

void cluster_state_decide_door(struct cluster_state *cluster_state, uint64_t until, uint32_t random)
{
    cluster_state->door_serial = ((cluster_state->door_serial >> 16) + 1) << 16 | (random & 0xffff);
    cluster_state->door_until = until;
    cluster_state->network_count = 0;
}

void cluster_state_write(const struct cluster_state *cluster_state, uint64_t now,
                         struct wire_out *message)
{
    if (cluster_state->has_had_door)
        wire_put_bool(message, "hd", true);
    struct wire_out fields = wire_put_array(message, "c");
    wire_put_uint(&fields, NULL, cluster_state->settled);
    wire_put_uint(&fields, NULL, cluster_state->door_serial);
    if (cluster_state->door_until <= now)
        return;
    wire_put_uint(&fields, NULL, cluster_state->door_until - now);
    struct wire_out networks = wire_put_array(&fields, NULL);
    for (size_t i = 0; i < cluster_state->network_count; i++)
        wire_put_uint(&networks, NULL, cluster_state->networks[i]);
}

bool cluster_state_merge(struct cluster_state *cluster_state, uint64_t now,
                         const wire_value *message)
{
    const wire_value *fields = wire_get(message, "c");
    bool settles = !cluster_state->settled && wire_as_uint(wire_at(fields, AT_SETTLED));
    bool gains_door = !cluster_state->has_had_door && wire_bool(message, "hd");
    cluster_state->settled |= settles;
    cluster_state->has_had_door |= gains_door;
    uint64_t serial = wire_as_uint(wire_at(fields, AT_SERIAL));
    if (serial <= cluster_state->door_serial)
        return settles || gains_door;
    uint64_t left = wire_as_uint(wire_at(fields, AT_TIME_LEFT));
    const wire_value *networks = wire_at(fields, AT_NETWORKS);
    cluster_state->door_serial = serial;
    cluster_state->door_until = left ? now + MIN_OF(left, LONGEST_OPENING_MS) : 0;
    cluster_state->network_count = MIN_OF(wire_count(networks), CLUSTER_STATE_NETWORKS);
    for (size_t i = 0; i < cluster_state->network_count; i++)
        cluster_state->networks[i] = (uint32_t)wire_as_uint(wire_at(networks, i));
    return true;
}
