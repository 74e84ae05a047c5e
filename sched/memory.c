#include "sched/memory.h"

#include "base/mem.h"

/* Enough for the owner to open a few more browser tabs before the node has reacted. */
uint32_t memory_default_reserve(uint32_t total_mb)
{
    uint32_t reserve = MIN_OF(MAX_OF(total_mb / 6, 512), 2048);
    return MIN_OF(reserve, total_mb / 2);
}

uint32_t memory_spare(const struct memory_budget *memory)
{
    uint64_t kept = (uint64_t)memory->reserve_mb + memory->promised_mb;
    return memory->available_mb > kept ? (uint32_t)(memory->available_mb - kept) : 0;
}

/* One that has outgrown its estimate has shown that the estimate says nothing. */
uint32_t memory_yet_to_take(uint32_t expected_mb, uint32_t taken_mb)
{
    return MAX_OF(expected_mb - MIN_OF(taken_mb, expected_mb), taken_mb / 2);
}

uint32_t memory_excess_tasks(const struct memory_budget *memory, uint32_t running)
{
    if (memory->available_mb < memory->reserve_mb / 2)
        return running;
    return memory->available_mb < memory->reserve_mb ? MIN_OF(running, 1) : 0;
}
