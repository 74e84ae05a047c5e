/* What a node remembers of its mesh between runs. */
#pragma once

#include "base/address.h"
#include "crypto/mesh_key.h"
#include "gossip/cluster_state.h"

#define SAVED_CONTACTS 8
#define SAVED_RETIRED 4
#define DOOR_INTERFACES 32

/* Stands for a key that `mesh rekey` replaced, without giving it away. */
struct retired_key {
    uint8_t bytes[12];
};

/* Where this node hands out the key. */
struct door_interfaces {
    uint64_t serial;                       /* of the decision for which they were chosen */
    uint64_t carrier_ids[DOOR_INTERFACES]; /* see interface_carrier_id */
    size_t count;
};

struct saved_state {
    struct mesh_key key;
    bool is_private;
    struct cluster_state state;              /* its times are on CLOCK_BOOTTIME */
    struct address contacts[SAVED_CONTACTS]; /* where members were last seen */
    size_t contact_count;
    struct retired_key retired[SAVED_RETIRED]; /* the latest first; then zeros */
    struct door_interfaces door_interfaces;
};

/* 1 if one was stored, 0 if none, -1 if it is damaged, newer or unreadable. */
int saved_state_load(struct saved_state *out, const char *dir, struct err *err);
int saved_state_save(const struct saved_state *saved, const char *dir, struct err *err);
bool saved_state_exists(const char *dir);
int saved_state_delete(const char *dir, struct err *err);
/* Pushes out the oldest. False if it was there already. */
bool saved_state_add_contact(struct saved_state *saved, const struct address *address);
