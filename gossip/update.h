/* One statement about one node, as it is sent. */
#pragma once

#include "base/wire.h"
#include "gossip/member.h"

struct member_update {
    struct member member;
    uint32_t incarnation; /* raised by the node itself, to refute a suspicion */
    uint32_t version;     /* raised by the node itself, when its status changes */
    uint32_t accuser;     /* of a suspect: tells independent suspicions apart */
};

enum urgency {
    URGENCY_NONE, /* rides on probes */
    URGENCY_SOON, /* how busy the node is */
    URGENCY_NOW,  /* whether it is there, and what it offers */
};

/* An array, since updates are most of the traffic. New fields go at its end. */
void member_update_write(const struct member_update *update, struct wire_out *out, const char *key);
bool member_update_read(struct member_update *update, const wire_value *fields);

bool node_status_equal(const struct node_status *a, const struct node_status *b);
enum urgency node_status_urgency(const struct node_status *before, const struct node_status *after);

#define PACKED_ADDRESS_MOST 18

/* 4 or 16 bytes of address, then the port. Returns the size. */
size_t address_pack(const struct address *address, uint8_t out[PACKED_ADDRESS_MOST]);
bool address_unpack(struct address *address, struct span bytes);
bool address_is_loopback(const struct address *address);
bool address_needs_scope(const struct address *address);
