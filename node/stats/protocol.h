/* Questions for `mesh stats` and `mesh top`, on a connection that the asker opened for them.
 * docs/protocol.md describes them. */
#pragma once

/* The numbers travel. */
enum inquiry_message {
    INQUIRY_STATS = 190,  /* "id", "seconds" */
    INQUIRY_TOP = 191,    /* "id" */
    INQUIRY_ANSWER = 192, /* "id", and a summary or what the node is doing */
};
