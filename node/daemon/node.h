/* A running node: the loop, cluster, work, policy monitor and control socket, wired together. */
#pragma once

#include "node/config/config.h"
#include "node/host/paths.h"

struct node;

/* `config` and `paths` outlive the node; `lock_fd` is from paths_take_lock. NULL on failure.
 */
struct node *node_open(struct config *config, const struct paths *paths, int lock_fd,
                       struct err *err);
/* Runs until a signal or `mesh down` stops the node, then frees it. The process should exit next:
 * that is what `mesh down` waits for. */
void node_run(struct node *node);
