/* Wayland's ext-idle-notify-v1: the compositor says when the seat goes idle and when it resumes. */
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <wayland-client-core.h>

#include "base/str.h"
#include "node/idle/source.h"

#define FUNCTIONS(F)                                                                               \
    F(display_connect_to_fd)                                                                       \
    F(display_disconnect)                                                                          \
    F(display_flush)                                                                               \
    F(display_prepare_read)                                                                        \
    F(display_read_events)                                                                         \
    F(display_dispatch_pending)                                                                    \
    F(proxy_marshal) F(proxy_marshal_constructor_versioned) F(proxy_add_listener) F(proxy_destroy)
#define POINTER(name) __typeof__(wl_##name) *(name);
#define SYMBOL(name) {"wl_" #name, offsetof(struct wayland_library, name)},

static struct wayland_library {
    FUNCTIONS(POINTER)
    const struct wl_interface *registry, *seat, *callback;
} wl;

enum {
    DISPLAY_SYNC = 0,
    DISPLAY_GET_REGISTRY = 1,
    REGISTRY_BIND = 0,
    NOTIFICATION_DESTROY = 0
};
enum {
    GET_IDLE_NOTIFICATION = 1,
    GET_INPUT_IDLE_NOTIFICATION = 2
};

static const struct wl_interface *untyped[3];
static const struct wl_message notifier_requests[] = {
    {"destroy", "", untyped},
    {"get_idle_notification", "nuo", untyped},
    {"get_input_idle_notification", "2nuo", untyped},
};
static const struct wl_message notification_events[] = {{"idled", "", untyped},
                                                        {"resumed", "", untyped}};
static const struct wl_interface notifier_interface = {
    "ext_idle_notifier_v1", 2, COUNT_OF(notifier_requests), notifier_requests, 0, NULL};
static const struct wl_interface notification_interface = {
    "ext_idle_notification_v1", 2, 1, notifier_requests, 2, notification_events};

struct wayland_connection {
    struct wl_display *display;
    uv_poll_t *poll;
    struct wl_proxy *registry, *seat, *notifier, *notification;
    struct wl_proxy *ping; /* until it is answered */
    uint32_t seat_name, notifier_name, version;
    enum activity activity;
    bool is_spent;
};

struct wayland {
    struct idle_source source;
    struct sockaddr_un address;
    struct wayland_connection now;
};

typedef void (*listener)(void);

static void disconnect(struct wayland *wayland)
{
    struct wayland_connection *now = &wayland->now;
    struct wl_proxy *proxies[] = {now->ping, now->notification, now->notifier, now->seat,
                                  now->registry};
    for (size_t i = 0; i < COUNT_OF(proxies); i++)
        if (proxies[i])
            wl.proxy_destroy(proxies[i]);
    source_close_handle(now->poll);
    if (now->display)
        wl.display_disconnect(now->display);
    *now = (struct wayland_connection){0};
}

static void on_idled(void *data, struct wl_proxy *notification)
{
    (void)notification;
    ((struct wayland *)data)->now.activity = ACTIVITY_AWAY;
}

static void on_resumed(void *data, struct wl_proxy *notification)
{
    (void)notification;
    ((struct wayland *)data)->now.activity = ACTIVITY_PRESENT;
}

/* The protocol tells no idle time, and is silent while input goes on: so this starts as present. */
static void subscribe(struct wayland *wayland)
{
    static listener events[] = {(listener)on_idled, (listener)on_resumed};
    struct wayland_connection *now = &wayland->now;
    if (!now->seat || !now->notifier)
        return;
    if (now->notification) {
        wl.proxy_marshal(now->notification, NOTIFICATION_DESTROY);
        wl.proxy_destroy(now->notification);
    }
    uint32_t timeout_ms = (uint32_t)MIN_OF(wayland->source.context->idle_after_ms, INT32_MAX);
    now->notification = wl.proxy_marshal_constructor_versioned(
        now->notifier, now->version >= 2 ? GET_INPUT_IDLE_NOTIFICATION : GET_IDLE_NOTIFICATION,
        &notification_interface, now->version, NULL, timeout_ms, now->seat);
    if (now->notification)
        wl.proxy_add_listener(now->notification, events, wayland);
    now->activity = ACTIVITY_PRESENT;
}

static struct wl_proxy *bind_global(struct wl_proxy *registry, uint32_t name,
                                    const struct wl_interface *interface, uint32_t version)
{
    return wl.proxy_marshal_constructor_versioned(registry, REGISTRY_BIND, interface, version, name,
                                                  interface->name, version, NULL);
}

static void on_global(void *data, struct wl_proxy *registry, uint32_t name, const char *interface,
                      uint32_t version)
{
    struct wayland_connection *now = &((struct wayland *)data)->now;
    if (!now->seat && strcmp(interface, wl.seat->name) == 0) {
        now->seat_name = name;
        now->seat = bind_global(registry, name, wl.seat, 1);
        subscribe(data);
    } else if (!now->notifier && strcmp(interface, notifier_interface.name) == 0) {
        now->notifier_name = name;
        now->version = MIN_OF(version, 2);
        now->notifier = bind_global(registry, name, &notifier_interface, now->version);
        subscribe(data);
    }
}

static void on_global_removed(void *data, struct wl_proxy *registry, uint32_t name)
{
    (void)registry;
    struct wayland_connection *now = &((struct wayland *)data)->now;
    now->is_spent |= name == now->seat_name || name == now->notifier_name;
}

static void on_pong(void *data, struct wl_proxy *ping, uint32_t serial)
{
    (void)serial;
    wl.proxy_destroy(ping);
    ((struct wayland *)data)->now.ping = NULL;
}

static struct wl_proxy *ask_display(struct wayland *wayland, uint32_t request,
                                    const struct wl_interface *interface, listener *events)
{
    struct wl_proxy *proxy = wl.proxy_marshal_constructor_versioned(
        (struct wl_proxy *)wayland->now.display, request, interface, 1, NULL);
    if (proxy)
        wl.proxy_add_listener(proxy, events, wayland);
    return proxy;
}

/* Reads, which libwayland does without waiting, and then writes. */
static void dispatch(struct wayland *wayland)
{
    struct wl_display *display = wayland->now.display;
    if ((wl.display_prepare_read(display) == 0 && wl.display_read_events(display) < 0) ||
        wl.display_dispatch_pending(display) < 0 || wayland->now.is_spent ||
        (wl.display_flush(display) < 0 && errno != EAGAIN))
        disconnect(wayland);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct wayland *wayland = poll->data;
    if (status < 0)
        disconnect(wayland);
    else
        dispatch(wayland);
    source_report(&wayland->source, wayland->now.activity);
}

/* wl_display_connect would block on a frozen compositor whose backlog is full. */
static void connect_to_compositor(struct wayland *wayland)
{
    static listener events[] = {(listener)on_global, (listener)on_global_removed};
    struct wayland_connection *now = &wayland->now;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return;
    if (connect(fd, (struct sockaddr *)&wayland->address, sizeof wayland->address) != 0) {
        close(fd);
        return;
    }
    if (!(now->display = wl.display_connect_to_fd(fd)))
        return;
    now->registry = ask_display(wayland, DISPLAY_GET_REGISTRY, wl.registry, events);
    if (!(now->poll = source_poll(wayland->source.context->loop, fd, on_readable, wayland)))
        disconnect(wayland);
}

static void wayland_tick(struct idle_source *source)
{
    static listener events[] = {(listener)on_pong};
    struct wayland *wayland = (struct wayland *)source;
    struct wayland_connection *now = &wayland->now;
    if (now->display)
        dispatch(wayland);
    else
        connect_to_compositor(wayland);
    bool is_silent = now->ping != NULL;
    if (now->display && !is_silent) {
        now->ping = ask_display(wayland, DISPLAY_SYNC, wl.callback, events);
        wl.display_flush(now->display);
    }
    source_report(source, is_silent ? ACTIVITY_UNKNOWN : now->activity);
}

static void wayland_idle_time_changed(struct idle_source *source)
{
    struct wayland *wayland = (struct wayland *)source;
    if (!wayland->now.display)
        return;
    subscribe(wayland);
    dispatch(wayland);
    source_report(source, wayland->now.activity);
}

static bool find_address(struct sockaddr_un *address)
{
    const char *name = getenv("WAYLAND_DISPLAY"), *dir = getenv("XDG_RUNTIME_DIR");
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (!name || !*name)
        return false;
    if (*name == '/')
        return text_copy(address->sun_path, sizeof address->sun_path, name);
    return dir && text_format(address->sun_path, sizeof address->sun_path, "%s/%s", dir, name);
}

static struct idle_source *wayland_open(struct source_context *context)
{
    static const struct source_symbol symbols[] = {
        {"wl_registry_interface", offsetof(struct wayland_library, registry)},
        {"wl_seat_interface", offsetof(struct wayland_library, seat)},
        {"wl_callback_interface", offsetof(struct wayland_library, callback)},
        FUNCTIONS(SYMBOL)};
    struct sockaddr_un address;
    if (!find_address(&address) ||
        !source_load("libwayland-client.so.0", symbols, COUNT_OF(symbols), &wl))
        return NULL;
    struct wayland *wayland = source_new_for_session(context, sizeof *wayland);
    wayland->address = address;
    return &wayland->source;
}

static void wayland_close(struct idle_source *source)
{
    disconnect((struct wayland *)source);
    free(source);
}

const struct source_kind source_wayland = {"wayland", wayland_open, wayland_tick,
                                           wayland_idle_time_changed, wayland_close};
