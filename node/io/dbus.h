/* D-Bus on a libuv loop. sd-bus is loaded on first use: linking it would slow the start of every
 * wrapper, and a PC without it can still build and lend. */
#pragma once

#include <systemd/sd-bus.h>
#include <uv.h>

#include "base/err.h"

/* All are in libsystemd 237 and later. None of them waits for the bus. */
#define BUS_FUNCTIONS(X)                                                                           \
    X(open_user)                                                                                   \
    X(open_system)                                                                                 \
    X(close)                                                                                       \
    X(unref)                                                                                       \
    X(is_open)                                                                                     \
    X(get_fd)                                                                                      \
    X(get_events)                                                                                  \
    X(get_timeout)                                                                                 \
    X(process)                                                                                     \
    X(send)                                                                                        \
    X(call_async)                                                                                  \
    X(call_method_async)                                                                           \
    X(add_match_async)                                                                             \
    X(match_signal_async)                                                                          \
    X(request_name_async)                                                                          \
    X(add_object_vtable)                                                                           \
    X(emit_signal)                                                                                 \
    X(reply_method_return)                                                                         \
    X(reply_method_errorf)                                                                         \
    X(message_new_method_call)                                                                     \
    X(message_new_method_return)                                                                   \
    X(message_new_signal)                                                                          \
    X(message_set_auto_start)                                                                      \
    X(message_unref)                                                                               \
    X(message_append)                                                                              \
    X(message_append_array)                                                                        \
    X(message_open_container)                                                                      \
    X(message_close_container)                                                                     \
    X(message_read)                                                                                \
    X(message_read_array)                                                                          \
    X(message_skip)                                                                                \
    X(message_peek_type)                                                                           \
    X(message_enter_container)                                                                     \
    X(message_exit_container)                                                                      \
    X(message_get_error)                                                                           \
    X(message_get_member)                                                                          \
    X(message_is_method_error)

/* libbus.NAME is sd_bus_NAME, once a dbus_open has succeeded. */
extern struct libbus {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define BUS_DECLARE(name) __typeof__(sd_bus_##name) *name;
    BUS_FUNCTIONS(BUS_DECLARE)
#undef BUS_DECLARE
} libbus;

/* In place of SD_BUS_VTABLE_START, which names a symbol of the library. */
#define BUS_VTABLE_START                                                                           \
    {                                                                                              \
        .type = _SD_BUS_VTABLE_START, .flags = SD_BUS_VTABLE_UNPRIVILEGED,                         \
        .x.start = {.element_size = sizeof(sd_bus_vtable)},                                        \
    }

enum dbus_kind {
    BUS_SESSION,
    BUS_SYSTEM,
};

struct dbus;

/* NULL if there is no such bus, or no libsystemd. Calls can be queued at once; their answers and
 * signals arrive from the loop. `on_lost` runs once if the connection ends, after pending calls
 * have failed; dbus_close is still due then. */
struct dbus *dbus_open(uv_loop_t *loop, enum dbus_kind kind, void (*on_lost)(void *context),
                       void *context, struct err *err);
/* For the functions of libbus. A slot that is not asked for (NULL) lasts as long as the bus. */
sd_bus *dbus_connection(const struct dbus *bus);
/* Accepts NULL, and may be called from any callback; none runs afterwards. The memory is freed as
 * the loop runs on. */
void dbus_close(struct dbus *bus);

/* Subscribes to NameOwnerChanged for `name`: "sss", the name, its old owner and its new one,
 * either of which may be empty. Returns a negative errno on failure. */
int dbus_watch_name(struct dbus *bus, const char *name, sd_bus_message_handler_t on_change,
                    void *context);
