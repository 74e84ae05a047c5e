/* A bound on the memory of this process and all below it, such as a batch job is given. */
#pragma once

#include <stdint.h>

void sysinfo_set_memory_limit(uint32_t mb);
/* UINT32_MAX if there is no bound. */
uint32_t memory_limit_left_mb(void);
