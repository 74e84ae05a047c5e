/* The node as a lender: steals tasks from origins and runs them in sandboxes. */
#pragma once

#include "node/net/channel.h"

struct lending;

struct lending_options {
    const struct channel_credentials *credentials; /* borrowed */
    const char *local_folder;
    uint32_t slots;
    void *context;
    /* A task has been borrowed from this node. */
    void (*lent)(void *context);
};

struct lending *lending_open(uv_loop_t *loop, const struct lending_options *options,
                             struct err *err);
void lending_close(struct lending *lending);

/* Why this PC cannot lend; empty if it can. */
const char *lending_obstacle(const struct lending *lending);
uint32_t lending_running(const struct lending *lending);
/* The PC's own build comes first, and has this many cores. */
void lending_set_reserved(struct lending *lending, uint32_t cores);

void lending_accept(struct lending *lending, int socket_fd);
/* Drops an origin with its tasks and files, or with NULL all of them. */
void lending_forget(struct lending *lending, const struct node_id *origin);
