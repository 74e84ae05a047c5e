/* What the files of node/rekey/ share. */
#pragma once

#include "node/rekey/rekey.h"

/* The leader waits this long in each of its two steps. */
#define REKEY_STEP_MS 4000
#define REKEY_PLEDGE_MS (4 * REKEY_STEP_MS)

enum recipient_state {
    RECIPIENT_EXCLUDED,
    RECIPIENT_ABSENT,
    RECIPIENT_ASKED,
    RECIPIENT_PLEDGED,
    RECIPIENT_SENT, /* the key, and it has not confirmed */
    RECIPIENT_DONE,
};

/* Another node, as the leader of a round sees it. */
struct rekey_recipient {
    struct rekey *rekey;
    struct member member;
    enum recipient_state state;
    struct channel *channel; /* while its answer is awaited or it is pledged */
};

struct rekey {
    uv_timer_t timer;
    struct cluster *cluster;
    struct remote_cache *remote_cache;
    const struct channel_credentials *credentials;

    struct channel *leader; /* to whom this node is pledged */

    bool is_leading, has_switched;
    struct channel *caller; /* NULL once it has hung up */
    struct rekey_recipient *recipients;
    size_t recipient_count;
};

/* leader.c */
void rekey_end_round(struct rekey *rekey);

/* key_envelope.c: the message that carries the key. `without` is a run of node ids. */
bool key_envelope_write(const struct mesh_key *key, struct span without,
                        const struct identity *leader, const struct public_key *recipient,
                        struct buf *message);
bool key_envelope_open(const wire_value *message, const struct public_key *leader,
                       const struct identity *recipient, struct mesh_key *key);

/* rekey.c */
int rekey_check_free(const struct rekey *rekey, struct err *err);
void rekey_drop_results(struct rekey *rekey, struct span without);
