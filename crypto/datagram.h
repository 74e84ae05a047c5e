/* The envelope of every datagram, and the sealing of those between members. */
#pragma once

#include "base/hashmap.h"
#include "base/limits.h"
#include "crypto/identity.h"
#include "crypto/mesh_key.h"

/* The numbers are sent. */
enum datagram_kind {
    DATAGRAM_REFUSAL, /* "I speak another version": the same in all versions, never answered */
    DATAGRAM_PLAIN,
    DATAGRAM_SEALED,
};

#define DATAGRAM_HEADER 4
#define DATAGRAM_OVERHEAD (DATAGRAM_HEADER + 24 + 16)
#define DATAGRAM_PAYLOAD (LIMIT_DATAGRAM - DATAGRAM_OVERHEAD)

struct datagram_header {
    unsigned version, kind;
};

void datagram_begin(struct buf *out, enum datagram_kind kind);
/* False for what is no datagram of any version of mesh. */
bool datagram_read_header(struct span datagram, struct datagram_header *out);

/* Zero it to start. Nonces are the node's id and a counter, so keep one sealer per identity. */
struct sealer {
    uint8_t key[32];
    struct node_id self;
    uint64_t counter;
    struct hashmap windows; /* by sender */
};

enum datagram_verdict {
    DATAGRAM_ACCEPTED,
    DATAGRAM_FOREIGN,  /* altered, or sealed with another key */
    DATAGRAM_REPLAYED, /* or our own, come back */
};

void sealer_set_key(struct sealer *sealer, const struct mesh_key *key, const struct node_id *self);
void sealer_free(struct sealer *sealer);
/* Both append to `out`. A payload has at most DATAGRAM_PAYLOAD bytes. */
void datagram_seal(struct sealer *sealer, struct span payload, struct buf *out);
enum datagram_verdict datagram_open(struct sealer *sealer, struct span datagram,
                                    struct node_id *sender, struct buf *out);
