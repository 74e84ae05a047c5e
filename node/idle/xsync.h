/* A connection to an X server, and the few requests of its SYNC extension that tell idle time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct xsync;

/* Loads libxcb; false if it is missing. */
bool xsync_load(void);
/* Blocks for as long as the server likes. NULL if it cannot see this PC's input. */
struct xsync *xsync_connect(const char *display);
void xsync_close(struct xsync *xsync);
int xsync_fd(const struct xsync *xsync);

/* The rest never blocks, provided that requests are not piled up on a silent server. */

/* Asks for the idle time. False, doing nothing, while the last query is unanswered. */
bool xsync_ask(struct xsync *xsync);
/* Has the idle time sent once, as soon as it is at least, or else below, `ms`. */
void xsync_set_alarm(struct xsync *xsync, bool at_least, uint64_t ms);
/* 1 with the next idle time that has come in, 0 if there is none, -1 if the server is gone. */
int xsync_read(struct xsync *xsync, uint64_t *idle_ms);
