/* The kernel's input devices. They are opened but never read, so no key code enters this process:
 * an edge-triggered epoll tells that something was queued, and the kernel drops the overflow. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/mem.h"

struct input_device {
    int fd;
    ino_t inode;
    bool is_listed;
};

struct input_devices {
    const char *root; /* put before absolute paths; empty outside tests */
    VEC(struct input_device) open;
    bool is_any_denied;
    int epoll_fd; /* readable while there is input to take */
};

/* Borrows `root`. After a failure there is nothing to free. */
bool input_devices_init(struct input_devices *devices, const char *root);
void input_devices_free(struct input_devices *devices);
/* Opens those that have come, and closes those that have gone. */
void input_devices_scan(struct input_devices *devices);
/* Whether there has been any since the last call. */
bool input_devices_take_input(const struct input_devices *devices);
/* There is a device, and none is unwatched. */
bool input_devices_can_show_absence(const struct input_devices *devices);
