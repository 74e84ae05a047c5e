/* Telling containers apart. Here a container is any process whose paths lead to other files: one
 * with its own mounts, or in a chroot. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Whether that process is outside this one's container. A `pid` of 0 stands for one in another PID
 * namespace. With `counts_users`, so is one that numbers users differently. */
bool container_excludes(pid_t pid, bool counts_users);
/* Differs between any two containers that exist at the same time, on PCs with this `boot_id`. */
uint64_t container_id(const char *boot_id);
