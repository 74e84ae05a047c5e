#include "gossip/cluster_state.h"

#define LONGEST_OPENING_MS ((uint64_t)24 * 3600 * 1000)

enum {
    AT_SETTLED,
    AT_SERIAL,
    AT_TIME_LEFT,
    AT_NETWORKS,
};

void charter_decide_door(struct charter *charter, uint64_t until, uint32_t random)
{
    charter->door_serial = ((charter->door_serial >> 16) + 1) << 16 | (random & 0xffff);
    charter->door_until = until;
    charter->network_count = 0;
}

void charter_write(const struct charter *charter, uint64_t now, struct wire_out *message)
{
    if (charter->has_had_door)
        wire_put_bool(message, "hd", true);
    struct wire_out fields = wire_put_array(message, "c");
    wire_put_uint(&fields, NULL, charter->settled);
    wire_put_uint(&fields, NULL, charter->door_serial);
    if (charter->door_until <= now)
        return;
    wire_put_uint(&fields, NULL, charter->door_until - now);
    struct wire_out networks = wire_put_array(&fields, NULL);
    for (size_t i = 0; i < charter->network_count; i++)
        wire_put_uint(&networks, NULL, charter->networks[i]);
}

bool charter_merge(struct charter *charter, uint64_t now, const wire_value *message)
{
    const wire_value *fields = wire_get(message, "c");
    bool settles = !charter->settled && wire_as_uint(wire_at(fields, AT_SETTLED));
    bool gains_door = !charter->has_had_door && wire_bool(message, "hd");
    charter->settled |= settles;
    charter->has_had_door |= gains_door;
    uint64_t serial = wire_as_uint(wire_at(fields, AT_SERIAL));
    if (serial <= charter->door_serial)
        return settles || gains_door;
    uint64_t left = wire_as_uint(wire_at(fields, AT_TIME_LEFT));
    const wire_value *networks = wire_at(fields, AT_NETWORKS);
    charter->door_serial = serial;
    charter->door_until = left ? now + MIN_OF(left, LONGEST_OPENING_MS) : 0;
    charter->network_count = MIN_OF(wire_count(networks), CHARTER_NETWORKS);
    for (size_t i = 0; i < charter->network_count; i++)
        charter->networks[i] = (uint32_t)wire_as_uint(wire_at(networks, i));
    return true;
}
