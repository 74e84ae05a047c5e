/* Usage: compositor VERSION
 * A Wayland server with a seat and ext-idle-notify-v1, for one watcher. SIGUSR1 is a key press.
 * It prints "ready", then the name of each request for a notification. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <wayland-server.h>

typedef void (*handler)(void);
enum {
    IDLED,
    RESUMED
};

static const struct wl_interface notification_interface;
static const struct wl_interface *types[] = {&notification_interface, NULL, &wl_seat_interface};
static const struct wl_message requests[] = {{"destroy", "", types},
                                             {"get_idle_notification", "nuo", types},
                                             {"get_input_idle_notification", "2nuo", types}};
static const struct wl_message events[] = {{"idled", "", types}, {"resumed", "", types}};
static const struct wl_interface notifier_interface = {
    "ext_idle_notifier_v1", 2, 3, requests, 0, NULL};
static const struct wl_interface notification_interface = {
    "ext_idle_notification_v1", 2, 1, requests, 2, events};

static struct wl_resource *watcher;
static struct wl_event_source *timer;
static int timeout_ms;
static bool is_idle;

static int on_timeout(void *data)
{
    (void)data;
    if (watcher)
        wl_resource_post_event(watcher, IDLED);
    is_idle = true;
    return 0;
}

static int on_key(int number, void *data)
{
    (void)number, (void)data;
    if (watcher && is_idle)
        wl_resource_post_event(watcher, RESUMED);
    is_idle = false;
    return wl_event_source_timer_update(timer, timeout_ms);
}

static void destroy(struct wl_client *client, struct wl_resource *resource)
{
    (void)client;
    wl_resource_destroy(resource);
}

static void forget(struct wl_resource *resource)
{
    if (watcher == resource)
        watcher = NULL;
}

static void watch(struct wl_client *client, int request, uint32_t id, uint32_t timeout)
{
    static const handler handlers[] = {(handler)destroy};
    puts(requests[request].name);
    watcher = wl_resource_create(client, &notification_interface, 1, id);
    wl_resource_set_implementation(watcher, handlers, NULL, forget);
    timeout_ms = (int)timeout;
    is_idle = false;
    wl_event_source_timer_update(timer, timeout_ms);
}

static void get_idle(struct wl_client *client, void *notifier, uint32_t id, uint32_t timeout,
                     void *seat)
{
    (void)notifier, (void)seat;
    watch(client, 1, id, timeout);
}

static void get_input_idle(struct wl_client *client, void *notifier, uint32_t id, uint32_t timeout,
                           void *seat)
{
    (void)notifier, (void)seat;
    watch(client, 2, id, timeout);
}

static void bind_global(struct wl_client *client, void *interface, uint32_t version, uint32_t id)
{
    static const handler handlers[] = {(handler)destroy, (handler)get_idle,
                                       (handler)get_input_idle};
    struct wl_resource *resource = wl_resource_create(client, interface, (int)version, id);
    if (interface == &notifier_interface)
        wl_resource_set_implementation(resource, handlers, NULL, NULL);
}

int main(int argc, char **argv)
{
    struct wl_display *display = wl_display_create();
    if (argc != 2 || wl_display_add_socket(display, NULL) != 0)
        return 1;
    struct wl_event_loop *loop = wl_display_get_event_loop(display);
    timer = wl_event_loop_add_timer(loop, on_timeout, NULL);
    wl_event_loop_add_signal(loop, SIGUSR1, on_key, NULL);
    wl_global_create(display, &notifier_interface, atoi(argv[1]), (void *)&notifier_interface,
                     bind_global);
    wl_global_create(display, &wl_seat_interface, 1, (void *)&wl_seat_interface, bind_global);
    setlinebuf(stdout);
    puts("ready");
    wl_display_run(display);
    return 0;
}
