/* A descriptor that the loop watches for input. */
#pragma once

#include <uv.h>

struct fd_watch;

/* Takes over `fd`. Returns NULL, having closed it, if it cannot be watched or is negative. */
struct fd_watch *fd_watch_start(uv_loop_t *loop, int fd, void (*readable)(void *context, int fd),
                                void *context);
/* -1 for NULL. */
int fd_watch_fd(const struct fd_watch *watch);
/* Ignores input for a moment: for when it cannot be taken now, and would spin the loop. */
void fd_watch_rest(struct fd_watch *watch);
/* Closes the descriptor at once and clears the pointer, which may be NULL already. */
void fd_watch_stop(struct fd_watch **watch);
