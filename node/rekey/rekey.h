/* `mesh rekey`. The node that is asked leads a round in two steps. First each member pledges to
 * take a key from it and from nobody else; if one is pledged elsewhere the round ends with nothing
 * changed, so two rounds cannot split the mesh. Then each gets the key, sealed to its identity. */
#pragma once

#include "node/cluster/cluster.h"
#include "node/remote_cache/remote_cache.h"

struct rekey;

/* All are borrowed. */
struct rekey *rekey_open(uv_loop_t *loop, struct cluster *cluster,
                         struct remote_cache *remote_cache,
                         const struct channel_credentials *credentials);
/* Accepts NULL. The memory is freed as the loop runs on. */
void rekey_close(struct rekey *rekey);

/* Takes over a command's channel, whose message was CONTROL_REKEY. */
void rekey_lead(struct rekey *rekey, struct channel *caller, const wire_value *message);
/* The listener's service for PEER_REKEY_ASK. */
void rekey_follow(void *rekey, struct channel *leader, const wire_value *message);
