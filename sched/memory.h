/* How much of a PC's memory is there for tasks. No I/O. */
#pragma once

#include <stdint.h>

/* No compile is expected to need less. */
#define MEMORY_LEAST_TASK_MB 64

struct memory_budget {
    uint32_t available_mb, reserve_mb;
    uint32_t promised_mb; /* to tasks too young to have taken it */
};

uint32_t memory_default_reserve(uint32_t total_mb);
/* What one more task may be expected to need. */
uint32_t memory_spare(const struct memory_budget *memory);
/* What a running task may yet take, beyond what the kernel's figures show. */
uint32_t memory_yet_to_take(uint32_t expected_mb, uint32_t taken_mb);
/* How many of the running tasks to hand back now. */
uint32_t memory_excess_tasks(const struct memory_budget *memory, uint32_t running);
