/* Questions for `mesh stats` and `mesh top`, on a connection that the asker opened for them.
 * docs/protocol.md describes them. */
#pragma once

/* The numbers travel. */
enum stats_message {
    STATS_ASK_TOTALS = 190,   /* "id", "seconds" */
    STATS_ASK_ACTIVITY = 191, /* "id" */
    STATS_ANSWER = 192,       /* "id", and a summary or what the node is doing */
};
