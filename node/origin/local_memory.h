/* The memory that is free for commands at home. They run in their wrappers' control groups, which
 * need not be the node's. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct local_memory;

struct local_memory *local_memory_open(void);
void local_memory_close(struct local_memory *memory);
/* This process's limits count too, from now until local_memory_forget_processes. */
void local_memory_add_process(struct local_memory *memory, pid_t pid);
void local_memory_forget_processes(struct local_memory *memory);
/* Asks the kernel only if the last answer is old, or was dropped by local_memory_expire. */
uint32_t local_memory_free_mb(struct local_memory *memory, uint64_t now);
void local_memory_expire(struct local_memory *memory);
