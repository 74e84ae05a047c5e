/* The tray's connection to one node: it keeps a fresh report, passes on commands, and says whether
 * somebody is at the desktop. The control client blocks, so requests go one at a time on a worker
 * thread, and a frozen node holds up neither the menu nor another node. */
#pragma once

#include <uv.h>

#include "node/control/status.h"

struct node_client;

struct node_client_callbacks {
    void *context;
    void (*updated)(void *context);
    void (*refused)(void *context, const char *reason); /* a command failed */
};

/* `connect_to_node` is called on the worker thread, and sets ENOENT if no node runs. */
struct node_client *node_client_open(uv_loop_t *loop, int (*connect_to_node)(struct err *err),
                                     const struct node_client_callbacks *callbacks);
/* No callback runs afterwards. Commands still go out, and then the memory is freed. */
void node_client_close(struct node_client *client);

void node_client_refresh(struct node_client *client);
/* Takes over `request`. A refresh follows. */
void node_client_command(struct node_client *client, struct buf *request);

/* NULL if the node did not answer. Lasts until the next `updated`. */
const struct status_report *node_client_report(const struct node_client *client);
/* Why it did not, or NULL if it did or simply does not run. */
const char *node_client_trouble(const struct node_client *client);
