/* A descriptor that the loop watches for input. */
#pragma once

#include <uv.h>

struct watch;

/* Takes over `fd`. Returns NULL, having closed it, if it cannot be watched or is negative. */
struct watch *watch_start(uv_loop_t *loop, int fd, void (*readable)(void *context, int fd),
                          void *context);
/* -1 for NULL. */
int watch_fd(const struct watch *watch);
/* Ignores input for a moment: for when it cannot be taken now, and would spin the loop. */
void watch_rest(struct watch *watch);
/* Closes the descriptor at once and clears the pointer, which may be NULL already. */
void watch_stop(struct watch **watch);
