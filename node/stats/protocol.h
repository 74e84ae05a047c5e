/* Questions for `mesh stats` and `mesh top`, on a connection that the asker opened for them.
 * docs/protocol.md describes them. */
#pragma once

#include "base/schema.h"

/* The numbers are sent. */
enum stats_message {
    STATS_ASK_TOTALS = 190,
    STATS_ASK_ACTIVITY = 191,
    STATS_ANSWER = 192,
};

/* Either question. Only the totals have a use for `seconds`. */
RECORD(stats_question, (uint64_t, id), (uint32_t, seconds));
/* It goes on with what totals_write adds, or with a stats_activity. */
MESSAGE(stats_answer, STATS_ANSWER, (uint64_t, id));

/* `self` is a member, and `in` and `out` are bytes a second. The last two are told only to the
 * node's own user. */
RECORD(stats_activity, (const wire_value *, self), (uint64_t, in), (uint64_t, out),
       (uint64_t, hits), (uint64_t, lookups), (const wire_value *, lanes),
       (const wire_value *, leases), (bool, service_guest, .is_optional = true));
/* In `lanes`, a running task: a local one has no `origin`, and only the asker's own have a `lease`
 * or a `file`. In `leases`, the `file` of each `lease` that the node has granted. */
RECORD(stats_lane, (uint32_t, ms), (struct span, origin), (uint64_t, lease, .is_optional = true),
       (struct span, file));
