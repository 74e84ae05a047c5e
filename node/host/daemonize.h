/* Making a process fit to be a node, whatever started it. */
#pragma once

#include "node/host/paths.h"

#define LOG_FILE_NAME "node.log"

/* Opens /dev/null in place of any standard stream that is closed. */
void daemon_fill_standard_streams(void);
/* Closes every descriptor but the standard streams and those in `kept`. */
int daemon_close_inherited(const int *kept, size_t kept_count, struct err *err);
/* Leaves the terminal's session, points the standard streams at /dev/null and closes every other
 * descriptor but those in `kept`: a pipe left open would keep its reader waiting for ever. */
int daemon_detach(const int *kept, size_t kept_count, struct err *err);
/* Tells a service manager that waits for it, as systemd does, that the node now answers. */
void daemon_notify_ready(void);
/* Resets signals, raises the limit on descriptors and leaves the working directory. */
int daemon_prepare(struct err *err);

/* Points stderr at the log of a detached node. A full one first becomes node.log.1. */
int daemon_open_log(const struct paths *paths, struct err *err);
/* Starts a new log if this one is full, or was deleted. */
void daemon_rotate_log(const struct paths *paths);
