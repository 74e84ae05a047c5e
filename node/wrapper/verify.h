/* Running a command locally to check a peer's result for it. */
#pragma once

#include "node/control/payload.h"
#include "node/proto/control.h"
#include "node/wrapper/child.h"

/* Zero it to start. */
struct comparison {
    struct payload result;  /* the peer's; empty if there is nothing to compare */
    struct buf copy;        /* of a result that came inside the message */
    struct strings outputs; /* those that the command names */
};

/* `file_fd` came with the answer. */
void verify_read_comparison(struct comparison *comparison, const struct control_run_local *answer,
                            int file_fd);
/* Runs the command and, if its files are not the peer's, runs it again in silence; tells the node
 * what it found. On failure the command is yet to be run plainly. Frees the comparison. */
int verify_run_comparison(struct comparison *comparison, int node_fd, const char *path, char **argv,
                          struct child *ended);
