/* The kernel's input devices. They are opened but never read, so no key code enters this process:
 * an edge-triggered epoll tells that something was queued, and the kernel drops the overflow. */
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
#include "base/text.h"
#include "node/presence/source.h"

#define MOST_SAMPLE_MS 1000

struct device {
    int fd;
    ino_t inode;
    bool is_listed;
};

struct evdev {
    struct source source;
    VEC(struct device) devices;
    bool is_any_denied;
    int epoll_fd;
    uv_poll_t *poll;        /* stopped while the owner is present */
    uv_timer_t *timer;      /* which samples in its place */
    uv_fs_event_t *hotplug; /* NULL while there is no folder to watch */
    uint64_t quiet_since_ms;
    bool has_seen_input;
};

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
static unsigned long wanted_events(const struct evdev *evdev, const char *name)
{
    static const unsigned keys[] = {KEY_A,    KEY_ENTER, KEY_KPENTER,
                                    BTN_LEFT, BTN_TOUCH, BTN_TOOL_PEN};
    char path[PATH_MAX], bitmap[512];
    text_format(path, sizeof path, "%s/sys/class/input/%s/device/capabilities/key",
                evdev->source.context->root, name);
    if (!file_read_line(path, bitmap, sizeof bitmap))
        return 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (has_bit(bitmap, keys[i]))
            return 1UL << EV_KEY | 1UL << EV_REL | 1UL << EV_ABS;
    return has_bit(bitmap, BTN_GAMEPAD) || has_bit(bitmap, BTN_JOYSTICK) ? 1UL << EV_KEY : 0;
}

static void add_device(struct evdev *evdev, const char *path)
{
    struct stat status;
    unsigned long types = wanted_events(evdev, path_name(path));
    if (!types || stat(path, &status) != 0)
        return;
    for (size_t i = 0; i < evdev->devices.count; i++) {
        if (evdev->devices.items[i].inode == status.st_ino) {
            evdev->devices.items[i].is_listed = true;
            return;
        }
    }
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (fd < 0 || epoll_ctl(evdev->epoll_fd, EPOLL_CTL_ADD, fd, &event) != 0) {
        evdev->is_any_denied = true;
        if (fd >= 0)
            close(fd);
        return;
    }
    /* Without the mask, a program that blinks a keyboard's light would count. */
    struct input_mask mask = {EV_SYN, sizeof types, (uintptr_t)&types};
    ioctl(fd, EVIOCSMASK, &mask);
    if (evdev->devices.count == 0) {
        evdev->quiet_since_ms = uv_now(evdev->source.context->loop);
        evdev->has_seen_input = false;
    }
    VEC_PUSH(evdev->devices, ((struct device){fd, status.st_ino, true}));
}

static void scan(struct evdev *evdev)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    text_format(pattern, sizeof pattern, "%s/dev/input/event*", evdev->source.context->root);
    evdev->is_any_denied = false;
    for (size_t i = 0; i < evdev->devices.count; i++)
        evdev->devices.items[i].is_listed = false;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            add_device(evdev, found.gl_pathv[i]);
    globfree(&found);
    for (size_t i = evdev->devices.count; i-- > 0;) {
        if (!evdev->devices.items[i].is_listed) {
            close(evdev->devices.items[i].fd);
            VEC_SWAP_REMOVE(evdev->devices, i);
        }
    }
}

static bool take_input(const struct evdev *evdev)
{
    struct epoll_event events[64];
    bool has_input = false;
    for (int i = epoll_wait(evdev->epoll_fd, events, COUNT_OF(events), 0); i-- > 0;)
        has_input |= (events[i].events & EPOLLIN) != 0;
    return has_input;
}

static void on_input(uv_poll_t *poll, int status, int events);
static void on_timer(uv_timer_t *timer);

static void update(struct evdev *evdev)
{
    const struct source_context *context = evdev->source.context;
    uint64_t now_ms = uv_now(context->loop);
    if (take_input(evdev)) {
        evdev->quiet_since_ms = now_ms;
        evdev->has_seen_input = true;
    }
    uint64_t away_at_ms = evdev->quiet_since_ms + context->idle_after_ms;
    bool is_recent = evdev->devices.count && now_ms < away_at_ms;
    if (is_recent && evdev->has_seen_input) {
        uint64_t sample_ms = MIN_OF(context->idle_after_ms / 10, MOST_SAMPLE_MS);
        uv_poll_stop(evdev->poll);
        uv_timer_start(evdev->timer, on_timer, MIN_OF(sample_ms, away_at_ms - now_ms), 0);
        source_report(&evdev->source, ACTIVITY_PRESENT);
        return;
    }
    uv_poll_start(evdev->poll, UV_READABLE, on_input);
    if (is_recent)
        uv_timer_start(evdev->timer, on_timer, away_at_ms - now_ms, 0);
    if (!evdev->devices.count || evdev->is_any_denied)
        source_report(&evdev->source, ACTIVITY_UNKNOWN);
    else
        source_report(&evdev->source, is_recent ? ACTIVITY_TOO_SOON : ACTIVITY_AWAY);
}

static void on_input(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    update(poll->data);
}

static void on_timer(uv_timer_t *timer)
{
    update(timer->data);
}

/* The kernel removes the folder with its last device, and the watch with it. */
static void on_hotplug(uv_fs_event_t *watch, const char *name, int events, int status)
{
    (void)events, (void)status;
    struct evdev *evdev = watch->data;
    if (name && strcmp(name, "input") == 0) {
        source_close_handle(evdev->hotplug);
        evdev->hotplug = NULL;
    }
    scan(evdev);
    update(evdev);
}

static void evdev_tick(struct source *source)
{
    struct evdev *evdev = (struct evdev *)source;
    char folder[PATH_MAX];
    text_format(folder, sizeof folder, "%s/dev/input", source->context->root);
    if (evdev->hotplug || access(folder, R_OK) != 0)
        return;
    evdev->hotplug = mem_new(sizeof *evdev->hotplug);
    uv_fs_event_init(source->context->loop, evdev->hotplug);
    evdev->hotplug->data = evdev;
    if (uv_fs_event_start(evdev->hotplug, on_hotplug, folder, 0) != 0) {
        source_close_handle(evdev->hotplug);
        evdev->hotplug = NULL;
    }
    scan(evdev);
    update(evdev);
}

static void evdev_idle_time_changed(struct source *source)
{
    update((struct evdev *)source);
}

static void evdev_close(struct source *source)
{
    struct evdev *evdev = (struct evdev *)source;
    source_close_handle(evdev->hotplug);
    source_close_handle(evdev->timer);
    source_close_handle(evdev->poll);
    for (size_t i = 0; i < evdev->devices.count; i++)
        close(evdev->devices.items[i].fd);
    close(evdev->epoll_fd);
    free(evdev->devices.items);
    free(evdev);
}

static struct source *evdev_open(struct source_context *context)
{
    int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0)
        return NULL;
    struct evdev *evdev = mem_new(sizeof *evdev);
    evdev->source = (struct source){context, {.sight = SIGHT_ALL}};
    evdev->epoll_fd = epoll_fd;
    evdev->timer = source_timer(context->loop, evdev);
    if (!(evdev->poll = source_poll(context->loop, epoll_fd, on_input, evdev))) {
        evdev_close(&evdev->source);
        return NULL;
    }
    return &evdev->source;
}

const struct source_kind source_evdev = {"evdev", evdev_open, evdev_tick, evdev_idle_time_changed,
                                         evdev_close};
