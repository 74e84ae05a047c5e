/* What the kernel says about this PC. */
#pragma once

#include "base/node_status.h"

#define PROBE_HOST_NAME_SIZE 65

/* The cores that this process may run on; at least 1. */
uint32_t probe_cpus(void);
/* Never empty. */
void probe_host_name(char out[PROBE_HOST_NAME_SIZE]);
/* MemAvailable, or what the budget or the control group leaves if that is less; 0 if unknown. */
uint32_t probe_free_mb(void);
/* The PC's memory, or the control group's limit if that is less. */
uint32_t probe_total_mb(void);
/* Whether this process's user is in the group, which is given by name or by number. */
bool probe_is_in_group(const char *name);
/* Fills in arch, load_percent and free_mb. */
void probe_vitals(struct vitals *vitals);
