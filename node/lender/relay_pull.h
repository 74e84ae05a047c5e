/* Takes one file from the lender that the origin referred this one to. */
#pragma once

#include "node/lender/state.h"

/* Either may end the pull, and `failed` must. */
struct pull_callbacks {
    void (*chunk)(void *context, const wire_value *message);
    void (*failed)(void *context, const char *why);
};

/* NULL unless `peer` is a member of the room. */
struct relay_pull *pull_start(struct origin_conn *conn, const struct node_id *peer,
                              const struct hash *hash, const struct pull_callbacks *callbacks,
                              void *context);
void pull_end(struct relay_pull *pull);
/* Fails those that have stalled. */
void pull_tick_all(struct lender *lender);
