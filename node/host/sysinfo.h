/* What the kernel says about this PC. */
#pragma once

#include "base/node_status.h"

#define SYSINFO_HOST_NAME_SIZE 65

/* The cores that this process may run on; at least 1. */
uint32_t sysinfo_cpus(void);
/* Never empty. */
void sysinfo_host_name(char out[SYSINFO_HOST_NAME_SIZE]);
/* Bounds the memory of this process and all below it, as a batch job's is. */
void sysinfo_set_memory_limit(uint32_t mb);
/* MemAvailable, or what that bound or the control group leaves if that is less; 0 if unknown. */
uint32_t sysinfo_free_mb(void);
/* The PC's memory, or the control group's limit if that is less. */
uint32_t sysinfo_total_mb(void);
/* Fills in arch, load_percent and free_mb. */
void sysinfo_fill_status(struct node_status *status);
