/* The input devices, for a node whose own user may open them. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/str.h"
#include "node/idle/input_devices.h"
#include "node/idle/source.h"

#define MOST_SAMPLE_MS 1000

struct evdev {
    struct idle_source source;
    struct input_devices devices;
    uv_poll_t *poll;        /* stopped while the owner is present */
    uv_timer_t *timer;      /* which samples in its place */
    uv_fs_event_t *hotplug; /* NULL while there is no directory to watch */
    uint64_t quiet_since_ms;
    bool has_seen_input;
};

static void scan(struct evdev *evdev)
{
    if (!evdev->devices.open.count) {
        evdev->quiet_since_ms = uv_now(evdev->source.context->loop);
        evdev->has_seen_input = false;
    }
    input_devices_scan(&evdev->devices);
}

static void on_input(uv_poll_t *poll, int status, int events);
static void on_timer(uv_timer_t *timer);

static void update(struct evdev *evdev)
{
    const struct source_context *context = evdev->source.context;
    uint64_t now_ms = uv_now(context->loop);
    if (input_devices_take_input(&evdev->devices)) {
        evdev->quiet_since_ms = now_ms;
        evdev->has_seen_input = true;
    }
    uint64_t away_at_ms = evdev->quiet_since_ms + context->idle_after_ms;
    bool is_recent = evdev->devices.open.count && now_ms < away_at_ms;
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
    if (!input_devices_can_show_absence(&evdev->devices))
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

/* The kernel removes the directory with its last device, and the watch with it. */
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

static void evdev_tick(struct idle_source *source)
{
    struct evdev *evdev = (struct evdev *)source;
    char dir[PATH_MAX];
    text_format(dir, sizeof dir, "%s/dev/input", source->context->root);
    if (evdev->hotplug || access(dir, R_OK) != 0)
        return;
    evdev->hotplug = mem_new(sizeof *evdev->hotplug);
    uv_fs_event_init(source->context->loop, evdev->hotplug);
    evdev->hotplug->data = evdev;
    if (uv_fs_event_start(evdev->hotplug, on_hotplug, dir, 0) != 0) {
        source_close_handle(evdev->hotplug);
        evdev->hotplug = NULL;
    }
    scan(evdev);
    update(evdev);
}

static void evdev_idle_time_changed(struct idle_source *source)
{
    update((struct evdev *)source);
}

static void evdev_close(struct idle_source *source)
{
    struct evdev *evdev = (struct evdev *)source;
    source_close_handle(evdev->hotplug);
    source_close_handle(evdev->timer);
    source_close_handle(evdev->poll);
    input_devices_free(&evdev->devices);
    free(evdev);
}

static struct idle_source *evdev_open(struct source_context *context)
{
    struct input_devices devices;
    if (!input_devices_init(&devices, context->root))
        return NULL;
    struct evdev *evdev = mem_new(sizeof *evdev);
    evdev->source = (struct idle_source){context, {.coverage = COVERAGE_ALL}};
    evdev->devices = devices;
    evdev->timer = source_timer(context->loop, evdev);
    if (!(evdev->poll = source_poll(context->loop, devices.epoll_fd, on_input, evdev))) {
        evdev_close(&evdev->source);
        return NULL;
    }
    return &evdev->source;
}

const struct source_kind source_evdev = {"evdev", evdev_open, evdev_tick, evdev_idle_time_changed,
                                         evdev_close};
