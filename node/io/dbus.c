#include "node/io/dbus.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

#define LIBRARY "libsystemd.so.0"
/* A flood on the bus leaves the rest of the loop its turn. */
#define MESSAGES_PER_TURN 64

struct libbus libbus;

struct dbus {
    sd_bus *connection;
    int fd; /* a copy: sd-bus closes its own while the loop still polls */
    int polled_events;
    uv_poll_t poll;
    uv_timer_t timer;
    uv_prepare_t prepare;
    unsigned open_handles;
    bool is_closed;
    void (*on_lost)(void *context);
    void *context;
};

static int load_library(struct err *err)
{
    static const struct {
        const char *name;
        void *slot;
    } symbols[] = {
#define BUS_SYMBOL(name) {"sd_bus_" #name, (void *)&libbus.name},
        BUS_FUNCTIONS(BUS_SYMBOL)
#undef BUS_SYMBOL
    };
    static void *loaded;
    if (loaded)
        return 0;
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return err_set(err, "D-Bus needs libsystemd: %s", dlerror());
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function) {
            dlclose(library);
            return err_set(err, LIBRARY " is too old: it lacks %s", symbols[i].name);
        }
        memcpy(symbols[i].slot, (const void *)&function, sizeof function);
    }
    loaded = library;
    return 0;
}

static void lose(struct dbus *bus)
{
    uv_poll_stop(&bus->poll);
    uv_timer_stop(&bus->timer);
    uv_prepare_stop(&bus->prepare);
    if (bus->on_lost)
        bus->on_lost(bus->context);
}

static void dispatch(struct dbus *bus)
{
    int status = 1;
    for (int i = 0; i < MESSAGES_PER_TURN && status > 0 && !bus->is_closed; i++)
        status = libbus.process(bus->connection, NULL);
    /* Other errors come from one message's handler, and leave the connection as it was. */
    if (!bus->is_closed && (status == -ECONNRESET || status == -ENOTCONN) &&
        libbus.is_open(bus->connection) <= 0)
        lose(bus);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct dbus *bus = poll->data;
    (void)events;
    if (status < 0)
        bus->polled_events = 0; /* libuv has stopped polling */
    dispatch(bus);
}

static void on_due(uv_timer_t *timer)
{
    dispatch(timer->data);
}

/* Runs before the loop sleeps, so it sees whatever any callback has queued. */
static void on_prepare(uv_prepare_t *prepare)
{
    struct dbus *bus = prepare->data;
    int wanted = libbus.get_events(bus->connection);
    int events = UV_READABLE | (wanted > 0 && (wanted & POLLOUT) ? UV_WRITABLE : 0);
    if (events != bus->polled_events)
        uv_poll_start(&bus->poll, events, on_ready);
    bus->polled_events = events;

    uint64_t due_us = UINT64_MAX;
    if (libbus.get_timeout(bus->connection, &due_us) < 0)
        due_us = 0;
    if (due_us == UINT64_MAX) {
        uv_timer_stop(&bus->timer);
        return;
    }
    uint64_t due_ms = due_us / 1000 + 1, now_ms = clock_ms();
    uv_timer_start(&bus->timer, on_due, due_ms > now_ms ? due_ms - now_ms : 0, 0);
}

static int attach(struct dbus *bus, uv_loop_t *loop)
{
    bus->fd = fcntl(libbus.get_fd(bus->connection), F_DUPFD_CLOEXEC, 3);
    if (bus->fd < 0)
        return -errno;
    int status = uv_poll_init(loop, &bus->poll, bus->fd);
    if (status) {
        close(bus->fd);
        return status;
    }
    uv_timer_init(loop, &bus->timer);
    uv_prepare_init(loop, &bus->prepare);
    bus->poll.data = bus->timer.data = bus->prepare.data = bus;
    bus->open_handles = 3;
    uv_prepare_start(&bus->prepare, on_prepare);
    return 0;
}

static void release(struct dbus *bus)
{
    if (bus->connection) {
        libbus.close(bus->connection);
        libbus.unref(bus->connection);
    }
    free(bus);
}

struct dbus *dbus_open(uv_loop_t *loop, enum dbus_kind kind, void (*on_lost)(void *context),
                       void *context, struct err *err)
{
    if (load_library(err))
        return NULL;
    struct dbus *bus = mem_new(sizeof *bus);
    bus->on_lost = on_lost;
    bus->context = context;
    int status = (kind == BUS_SESSION ? libbus.open_user : libbus.open_system)(&bus->connection);
    if (status >= 0)
        status = attach(bus, loop);
    if (status >= 0)
        return bus;
    release(bus);
    const char *name = kind == BUS_SESSION ? "session" : "system";
    errno = -status;
    if (errno == ENOMEDIUM)
        err_set(err, "there is no %s bus: DBUS_SESSION_BUS_ADDRESS is not set", name);
    else
        err_system(err, "cannot reach the %s bus", name);
    return NULL;
}

sd_bus *dbus_connection(const struct dbus *bus)
{
    return bus->connection;
}

static void on_closed(uv_handle_t *handle)
{
    struct dbus *bus = handle->data;
    if (--bus->open_handles)
        return;
    close(bus->fd);
    release(bus);
}

void dbus_close(struct dbus *bus)
{
    if (!bus)
        return;
    bus->is_closed = true;
    uv_close((uv_handle_t *)&bus->poll, on_closed);
    uv_close((uv_handle_t *)&bus->timer, on_closed);
    uv_close((uv_handle_t *)&bus->prepare, on_closed);
}

int dbus_watch_name(struct dbus *bus, const char *name, sd_bus_message_handler_t on_change,
                    void *context)
{
    char *rule = mem_format("type='signal',sender='org.freedesktop.DBus',"
                            "interface='org.freedesktop.DBus',member='NameOwnerChanged',arg0='%s'",
                            name);
    int status = libbus.add_match_async(bus->connection, NULL, rule, on_change, NULL, context);
    free(rule);
    return status;
}
