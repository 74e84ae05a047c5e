/* The lock that keeps a PC to one node per directory. The kernel releases it however the node ends.
 * Its file stays, since unlinking it would let two nodes lock different files of one name. */
#pragma once

#include "node/host/paths.h"

/* Returns a close-on-exec descriptor that holds the lock; or -1, with err->number EWOULDBLOCK if
 * another process has it. */
int lock_take(const struct paths *paths, struct err *err);
/* Call at least hourly. Marks the lock and the socket as in use, for lock_remove_leftovers on
 * other PCs and for whatever cleans /var/tmp. */
void lock_refresh(const struct paths *paths, int lock_fd);
/* Removes the sockets and locks of earlier boots. */
void lock_remove_leftovers(const struct paths *paths);
