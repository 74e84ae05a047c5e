/* GNOME, which lacks ext-idle-notify: the watches of Mutter's IdleMonitor on the session bus. */
#include <stdlib.h>

#include "node/idle/source.h"
#include "node/io/dbus.h"

#define SERVICE "org.gnome.Mutter.IdleMonitor"
#define OBJECT "/org/gnome/Mutter/IdleMonitor/Core"

struct mutter_watches {
    uint32_t idle, active; /* 0 for none */
    bool is_adding_idle, is_adding_active;
    uint64_t idle_after_ms;
};

struct mutter {
    struct idle_source source;
    struct dbus *bus;
    struct mutter_watches watches;
    unsigned queries; /* unanswered */
    bool is_absent;
};

#define CALL(mutter, method, on_reply, ...)                                                        \
    (libbus.call_method_async(dbus_connection((mutter)->bus), NULL, SERVICE, OBJECT, SERVICE,      \
                              method, on_reply, mutter, __VA_ARGS__) >= 0)

static void ask(struct mutter *mutter);

static bool read_value(sd_bus_message *message, const char *type, void *value)
{
    return !libbus.message_get_error(message) && libbus.message_read(message, type, value) > 0;
}

static int on_idle_watch(sd_bus_message *reply, void *context, sd_bus_error *error)
{
    (void)error;
    struct mutter *mutter = context;
    mutter->watches.is_adding_idle = false;
    read_value(reply, "u", &mutter->watches.idle);
    return 0;
}

static int on_active_watch(sd_bus_message *reply, void *context, sd_bus_error *error)
{
    (void)error;
    struct mutter *mutter = context;
    mutter->watches.is_adding_active = false;
    if (read_value(reply, "u", &mutter->watches.active))
        ask(mutter); /* input may have come before the watch */
    return 0;
}

static void add_watches(struct mutter *mutter, bool is_away)
{
    struct mutter_watches *watches = &mutter->watches;
    uint64_t idle_after_ms = mutter->source.context->idle_after_ms;
    if (watches->idle && watches->idle_after_ms != idle_after_ms &&
        CALL(mutter, "RemoveWatch", NULL, "u", watches->idle))
        watches->idle = 0;
    if (!watches->idle && !watches->is_adding_idle) {
        watches->idle_after_ms = idle_after_ms;
        watches->is_adding_idle = CALL(mutter, "AddIdleWatch", on_idle_watch, "t", idle_after_ms);
    }
    if (is_away && !watches->active && !watches->is_adding_active)
        watches->is_adding_active = CALL(mutter, "AddUserActiveWatch", on_active_watch, "");
}

static int on_idle_time(sd_bus_message *reply, void *context, sd_bus_error *error)
{
    (void)error;
    struct mutter *mutter = context;
    uint64_t idle_ms;
    mutter->queries--;
    mutter->is_absent = libbus.message_is_method_error(reply, SD_BUS_ERROR_SERVICE_UNKNOWN) > 0;
    if (!read_value(reply, "t", &idle_ms)) {
        source_report(&mutter->source, ACTIVITY_UNKNOWN);
        return 0;
    }
    bool is_away = idle_ms >= mutter->source.context->idle_after_ms;
    add_watches(mutter, is_away);
    source_report(&mutter->source, is_away ? ACTIVITY_AWAY : ACTIVITY_PRESENT);
    return 0;
}

static void ask(struct mutter *mutter)
{
    mutter->queries += CALL(mutter, "GetIdletime", on_idle_time, "");
}

static int on_watch_fired(sd_bus_message *signal, void *context, sd_bus_error *error)
{
    (void)error;
    struct mutter *mutter = context;
    uint32_t watch;
    if (!read_value(signal, "u", &watch))
        return 0;
    if (watch == mutter->watches.active) {
        mutter->watches.active = 0; /* it fires once */
        source_report(&mutter->source, ACTIVITY_PRESENT);
    } else if (watch == mutter->watches.idle) {
        ask(mutter);
    }
    return 0;
}

static int on_new_owner(sd_bus_message *signal, void *context, sd_bus_error *error)
{
    (void)signal, (void)error;
    struct mutter *mutter = context;
    mutter->watches = (struct mutter_watches){0};
    ask(mutter);
    return 0;
}

static void on_lost(void *context)
{
    struct mutter *mutter = context;
    dbus_close(mutter->bus);
    *mutter = (struct mutter){.source = mutter->source};
    source_report(&mutter->source, ACTIVITY_UNKNOWN);
}

/* The regular query also stands in for the idle watch, which a video player can inhibit. */
static void mutter_tick(struct idle_source *source)
{
    struct mutter *mutter = (struct mutter *)source;
    if (!mutter->bus) {
        if (!(mutter->bus = dbus_open(source->context->loop, BUS_SESSION, on_lost, mutter, NULL)))
            return;
        dbus_watch_name(mutter->bus, SERVICE, on_new_owner, mutter);
        libbus.match_signal_async(dbus_connection(mutter->bus), NULL, SERVICE, OBJECT, SERVICE,
                                  "WatchFired", on_watch_fired, NULL, mutter);
    }
    if (mutter->queries)
        source_report(source, ACTIVITY_UNKNOWN);
    else if (!mutter->is_absent)
        ask(mutter);
}

static void mutter_idle_time_changed(struct idle_source *source)
{
    struct mutter *mutter = (struct mutter *)source;
    if (mutter->bus)
        ask(mutter);
}

static struct idle_source *mutter_open(struct source_context *context)
{
    if (!getenv("DBUS_SESSION_BUS_ADDRESS") && !getenv("XDG_RUNTIME_DIR"))
        return NULL;
    return source_new_for_session(context, sizeof(struct mutter));
}

static void mutter_close(struct idle_source *source)
{
    dbus_close(((struct mutter *)source)->bus);
    free(source);
}

const struct source_kind source_mutter = {"gnome", mutter_open, mutter_tick,
                                          mutter_idle_time_changed, mutter_close};
