/* What a node remembers of its mesh between runs. */
#pragma once

#include "base/address.h"
#include "crypto/mesh_key.h"
#include "gossip/cluster_state.h"

#define MEMBERSHIP_CONTACTS 8
#define MEMBERSHIP_RETIRED 4
#define DOOR_LINKS 32

/* Stands for a key that `mesh rekey` replaced, without giving it away. */
struct retired_key {
    uint8_t bytes[12];
};

/* Where this node hands out the key. */
struct door_links {
    uint64_t serial;                /* of the decision for which they were chosen */
    uint64_t pluggings[DOOR_LINKS]; /* see link_plugging */
    size_t count;
};

struct membership {
    struct mesh_key key;
    bool is_private;
    struct charter charter;                       /* its times are on CLOCK_BOOTTIME */
    struct address contacts[MEMBERSHIP_CONTACTS]; /* where members were last seen */
    size_t contact_count;
    struct retired_key retired[MEMBERSHIP_RETIRED]; /* the latest first; then zeros */
    struct door_links door_links;
};

/* 1 if one was stored, 0 if none, -1 if it is damaged, newer or unreadable. */
int membership_load(struct membership *out, const char *dir, struct err *err);
int membership_save(const struct membership *membership, const char *dir, struct err *err);
bool membership_exists(const char *dir);
int membership_delete(const char *dir, struct err *err);
/* Pushes out the oldest. False if it was there already. */
bool membership_add_contact(struct membership *membership, const struct address *address);
