#include "node/idle/input_devices.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/input.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/str.h"

/* sysfs prints a bitmap as hexadecimal longs, the highest first. */
static bool has_bit(char *bitmap, unsigned bit)
{
    char *word = bitmap + strlen(bitmap);
    for (unsigned left = bit / LONG_BIT + 1; left > 0; left--) {
        if (word == bitmap)
            return false;
        do
            word--;
        while (word > bitmap && word[-1] != ' ');
    }
    return strtoul(word, NULL, 16) >> (bit % LONG_BIT) & 1;
}

/* The event types that mean a person, as a mask. Lids, power buttons, jacks and accelerometers have
 * none of these keys; a game controller's sticks drift. */
static unsigned long wanted_events(const struct input_devices *devices, const char *name)
{
    static const unsigned keys[] = {KEY_A,    KEY_ENTER, KEY_KPENTER,
                                    BTN_LEFT, BTN_TOUCH, BTN_TOOL_PEN};
    char path[PATH_MAX], bitmap[512];
    text_format(path, sizeof path, "%s/sys/class/input/%s/device/capabilities/key", devices->root,
                name);
    if (!file_read_line(path, bitmap, sizeof bitmap))
        return 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (has_bit(bitmap, keys[i]))
            return 1UL << EV_KEY | 1UL << EV_REL | 1UL << EV_ABS;
    return has_bit(bitmap, BTN_GAMEPAD) || has_bit(bitmap, BTN_JOYSTICK) ? 1UL << EV_KEY : 0;
}

static void add_device(struct input_devices *devices, const char *path)
{
    struct stat status;
    unsigned long types = wanted_events(devices, path_name(path));
    if (!types || stat(path, &status) != 0)
        return;
    for (size_t i = 0; i < devices->open.count; i++) {
        if (devices->open.items[i].inode == status.st_ino) {
            devices->open.items[i].is_listed = true;
            return;
        }
    }
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (fd < 0 || epoll_ctl(devices->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
        devices->is_any_denied = true;
        if (fd >= 0)
            close(fd);
        return;
    }
    /* Without the mask, a program that blinks a keyboard's light would count. */
    struct input_mask mask = {EV_SYN, sizeof types, (uintptr_t)&types};
    ioctl(fd, EVIOCSMASK, &mask);
    VEC_PUSH(devices->open, ((struct input_device){fd, status.st_ino, true}));
}

void input_devices_scan(struct input_devices *devices)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    text_format(pattern, sizeof pattern, "%s/dev/input/event*", devices->root);
    devices->is_any_denied = false;
    for (size_t i = 0; i < devices->open.count; i++)
        devices->open.items[i].is_listed = false;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            add_device(devices, found.gl_pathv[i]);
    globfree(&found);
    for (size_t i = devices->open.count; i-- > 0;) {
        if (!devices->open.items[i].is_listed) {
            close(devices->open.items[i].fd);
            VEC_SWAP_REMOVE(devices->open, i);
        }
    }
}

bool input_devices_take_input(const struct input_devices *devices)
{
    struct epoll_event events[64];
    bool has_input = false;
    for (int i = epoll_wait(devices->epoll_fd, events, COUNT_OF(events), 0); i-- > 0;)
        has_input |= (events[i].events & EPOLLIN) != 0;
    return has_input;
}

bool input_devices_can_show_absence(const struct input_devices *devices)
{
    return devices->open.count && !devices->is_any_denied;
}

bool input_devices_init(struct input_devices *devices, const char *root)
{
    *devices = (struct input_devices){.root = root, .epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
    return devices->epoll_fd >= 0;
}

void input_devices_free(struct input_devices *devices)
{
    for (size_t i = 0; i < devices->open.count; i++)
        close(devices->open.items[i].fd);
    close(devices->epoll_fd);
    free(devices->open.items);
}
