/* What the nodes said to CONTROL_STATS or CONTROL_TOP, as the command sees it. */
#pragma once

#include "base/json.h"
#include "base/wire.h"
#include "gossip/member.h"

/* Its texts are printable. */
struct stats_reply {
    struct member member;
    bool is_self, has_answer;
    struct wire_doc answer;
    char reason[LIMIT_REASON]; /* why it has none */
};

struct stats_replies {
    VEC(struct stats_reply *) all; /* by name */
    struct buf bytes;
};

/* Asks the node at `fd`, which it closes; -1 stands for a failure to connect, with `err` set. On
 * success, end with replies_free. */
int replies_fetch(struct stats_replies *replies, int fd, struct span request, struct err *err);
/* Fills the zeroed `replies`, which then borrow from the message's bytes. */
void replies_read(struct stats_replies *replies, const wire_value *message);
void replies_free(struct stats_replies *replies);

/* NULL if the node is missing. */
const wire_value *reply_answer(const struct stats_reply *reply);
/* An array of the missing nodes. */
json_t *replies_missing_json(const struct stats_replies *replies);
