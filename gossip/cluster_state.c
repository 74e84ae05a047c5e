#include "gossip/cluster_state.h"

#include "base/schema.h"

#define LONGEST_OPENING_MS ((uint64_t)24 * 3600 * 1000)

/* Sent and stored. `hd` is has_had_door, and `c` an array with the positions below. */
RECORD(cluster_state_fields, (bool, hd, .is_optional = true), (const wire_value *, c));

enum {
    AT_SETTLED,
    AT_SERIAL,
    AT_TIME_LEFT,
    AT_NETWORKS,
};

void cluster_state_decide_door(struct cluster_state *state, uint64_t until, uint32_t random)
{
    state->door_serial = ((state->door_serial >> 16) + 1) << 16 | (random & 0xffff);
    state->door_until = until;
    state->network_count = 0;
}

void cluster_state_write(const struct cluster_state *state, uint64_t now, struct wire_out *message)
{
    WIRE_PUT(message, cluster_state_fields, .hd = state->has_had_door);
    struct wire_out fields = wire_put_array(message, WIRE_KEY(cluster_state_fields, c));
    wire_put_uint(&fields, NULL, state->settled);
    wire_put_uint(&fields, NULL, state->door_serial);
    if (state->door_until <= now)
        return;
    wire_put_uint(&fields, NULL, state->door_until - now);
    struct wire_out networks = wire_put_array(&fields, NULL);
    for (size_t i = 0; i < state->network_count; i++)
        wire_put_uint(&networks, NULL, state->networks[i]);
}

bool cluster_state_merge(struct cluster_state *state, uint64_t now, const wire_value *message)
{
    struct cluster_state_fields sent = WIRE_READ(cluster_state_fields, message);
    const wire_value *fields = sent.c;
    bool settles = !state->settled && wire_as_uint(wire_at(fields, AT_SETTLED));
    bool gains_door = !state->has_had_door && sent.hd;
    state->settled |= settles;
    state->has_had_door |= gains_door;
    uint64_t serial = wire_as_uint(wire_at(fields, AT_SERIAL));
    if (serial <= state->door_serial)
        return settles || gains_door;
    uint64_t left = wire_as_uint(wire_at(fields, AT_TIME_LEFT));
    const wire_value *networks = wire_at(fields, AT_NETWORKS);
    state->door_serial = serial;
    state->door_until = left ? now + MIN_OF(left, LONGEST_OPENING_MS) : 0;
    state->network_count = MIN_OF(wire_count(networks), CLUSTER_STATE_NETWORKS);
    for (size_t i = 0; i < state->network_count; i++)
        state->networks[i] = (uint32_t)wire_as_uint(wire_at(networks, i));
    return true;
}
