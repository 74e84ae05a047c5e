/* The memory that is free for commands at home. They run in their wrappers' control groups, which
 * need not be the node's. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct headroom;

struct headroom *headroom_new(void);
void headroom_free(struct headroom *headroom);
/* This process's limits count too, from now until headroom_forget_processes. */
void headroom_add_process(struct headroom *headroom, pid_t pid);
void headroom_forget_processes(struct headroom *headroom);
/* Asks the kernel only if the last answer is old, or was dropped by headroom_expire. */
uint32_t headroom_mb(struct headroom *headroom, uint64_t now);
void headroom_expire(struct headroom *headroom);
