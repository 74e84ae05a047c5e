/* The memory limits of control groups, version 1 or 2. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/limits.h"

/* The least that a group and its ancestors allow; UINT32_MAX where they set no limit. */
struct cgroup_memory {
    uint32_t limit_mb;
    uint32_t free_mb; /* counting the page cache, which the kernel would reclaim */
};

/* The group that accounts for a process's memory, as in "/user.slice". */
bool cgroup_of(pid_t pid, char out[LIMIT_PATH]);
struct cgroup_memory cgroup_memory(const char *group);
struct cgroup_memory cgroup_own_memory(void);
/* As cgroup_memory, in the hierarchy that is open as `root_fd`. */
struct cgroup_memory cgroup_memory_at(int root_fd, const char *group);
