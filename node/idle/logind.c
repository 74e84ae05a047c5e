/* logind: who is logged in, and what their desktops say of themselves. A desktop sets its IdleHint
 * minutes late, or never, so a hint that is off is not taken for input: it marks a desktop that may
 * be in use, which a source with a better view can overrule. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/limits.h"
#include "base/str.h"
#include "node/idle/source.h"
#include "node/io/dbus.h"

#define SERVICE "org.freedesktop.login1"
/* Signals tell of changes; this catches one that is missed, and a logind that has hung. */
#define REFRESH_EVERY_TICKS 15

struct logind_session {
    struct idle_login login;
    bool is_person, is_closing, is_graphical, is_terminal, has_seat;
    int is_active, is_idle;
    uint64_t hint_set_us; /* monotonic; 0 if the desktop has never set it */
};

struct logind {
    struct idle_source source;
    struct dbus *bus;
    uv_timer_t *timer;
    VEC(struct logind_session) sessions, incoming;
    unsigned unanswered, ticks_since_refresh, ticks_unanswered;
    bool is_known, has_failed, is_outdated;
};

static void on_timer(uv_timer_t *timer);

static void evaluate(struct logind *logind)
{
    struct idle_finding *finding = &logind->source.finding;
    if (!logind->is_known) {
        source_report(&logind->source, ACTIVITY_UNKNOWN);
        return;
    }
    uint64_t now_ms = clock_ms(), next_ms = UINT64_MAX;
    bool is_stuck = false;
    finding->coverage = COVERAGE_UNNAMED;
    finding->unseen.count = 0;
    for (size_t i = 0; i < logind->sessions.count; i++) {
        const struct logind_session *session = &logind->sessions.items[i];
        if (session->is_active && session->is_terminal && session->has_seat)
            finding->coverage = COVERAGE_NONE; /* startx makes a desktop of it unannounced */
        if (!session->is_active || !session->is_graphical)
            continue;
        uint64_t away_at_ms = session->hint_set_us / 1000 + logind->source.context->idle_after_ms;
        bool is_idle = session->is_idle && session->hint_set_us;
        is_stuck |= !session->hint_set_us;
        if (!is_idle || now_ms < away_at_ms)
            VEC_PUSH(finding->unseen, session->login.user);
        if (is_idle && now_ms < away_at_ms)
            next_ms = MIN_OF(next_ms, away_at_ms);
    }
    if (next_ms != UINT64_MAX)
        uv_timer_start(logind->timer, on_timer, next_ms - now_ms, 0);
    source_report(&logind->source, is_stuck ? ACTIVITY_UNKNOWN : ACTIVITY_AWAY);
}

static void on_timer(uv_timer_t *timer)
{
    evaluate(timer->data);
}

static void adopt_incoming(struct logind *logind)
{
    struct source_context *context = logind->source.context;
    logind->sessions.count = context->logins.count = 0;
    for (size_t i = 0; i < logind->incoming.count; i++) {
        VEC_PUSH(logind->sessions, logind->incoming.items[i]);
        if (logind->incoming.items[i].is_terminal)
            VEC_PUSH(context->logins, logind->incoming.items[i].login);
    }
    context->logins_changed(context);
}

static void refresh(struct logind *logind);

static void count_answer(struct logind *logind)
{
    if (--logind->unanswered)
        return;
    logind->ticks_unanswered = 0;
    logind->is_known = !logind->has_failed;
    if (logind->is_known)
        adopt_incoming(logind);
    evaluate(logind);
    if (logind->is_outdated)
        refresh(logind);
}

static void take_text(struct logind_session *session, const char *name, const char *value)
{
    if (strcmp(name, "Class") == 0) {
        session->is_person = text_starts_with(value, "user");
    } else if (strcmp(name, "State") == 0) {
        session->is_closing = strcmp(value, "closing") == 0;
    } else if (strcmp(name, "TTY") == 0) {
        text_copy(session->login.tty, sizeof session->login.tty, value);
    } else if (strcmp(name, "Type") == 0) {
        session->is_terminal = strcmp(value, "tty") == 0;
        session->is_graphical =
            strcmp(value, "x11") == 0 || strcmp(value, "wayland") == 0 || strcmp(value, "mir") == 0;
    }
}

static int read_property(sd_bus_message *reply, struct logind_session *session)
{
    const char *name, *type, *text = "", *path;
    if (libbus.message_read(reply, "s", &name) <= 0 ||
        libbus.message_peek_type(reply, NULL, &type) <= 0)
        return -1;
    if (strcmp(name, "Active") == 0)
        return libbus.message_read(reply, "v", "b", &session->is_active);
    if (strcmp(name, "IdleHint") == 0)
        return libbus.message_read(reply, "v", "b", &session->is_idle);
    if (strcmp(name, "IdleSinceHintMonotonic") == 0)
        return libbus.message_read(reply, "v", "t", &session->hint_set_us);
    if (strcmp(name, "User") == 0)
        return libbus.message_read(reply, "v", "(uo)", &session->login.user, &path);
    int status;
    if (strcmp(name, "Seat") == 0) {
        status = libbus.message_read(reply, "v", "(so)", &text, &path);
        session->has_seat = *text;
    } else if (strcmp(type, "s") == 0) {
        status = libbus.message_read(reply, "v", "s", &text);
        take_text(session, name, text);
    } else {
        status = libbus.message_skip(reply, "v");
    }
    return status;
}

static bool read_session(sd_bus_message *reply, struct logind_session *session)
{
    if (libbus.message_get_error(reply) || libbus.message_enter_container(reply, 'a', "{sv}") <= 0)
        return false;
    while (libbus.message_enter_container(reply, 'e', "sv") > 0)
        if (read_property(reply, session) < 0 || libbus.message_exit_container(reply) < 0)
            return false;
    return true;
}

static int on_session(sd_bus_message *reply, void *context, sd_bus_error *error)
{
    (void)error;
    struct logind *logind = context;
    struct logind_session session = {0};
    if (!read_session(reply, &session)) /* one that has just ended is no failure */
        logind->has_failed |=
            libbus.message_is_method_error(reply, SD_BUS_ERROR_UNKNOWN_OBJECT) <= 0;
    else if (session.is_person && !session.is_closing)
        VEC_PUSH(logind->incoming, session);
    count_answer(logind);
    return 0;
}

/* Never starts logind where it is not running. `argument` may be NULL. */
static void call(struct logind *logind, const char *path, const char *interface, const char *method,
                 const char *argument, sd_bus_message_handler_t on_reply)
{
    sd_bus *connection = dbus_connection(logind->bus);
    sd_bus_message *message = NULL;
    if (libbus.message_new_method_call(connection, &message, SERVICE, path, interface, method) <
            0 ||
        libbus.message_set_auto_start(message, false) < 0 ||
        (argument && libbus.message_append(message, "s", argument) < 0) ||
        libbus.call_async(connection, NULL, message, on_reply, logind, 0) < 0)
        logind->has_failed = true;
    else
        logind->unanswered++;
    libbus.message_unref(message);
}

static int on_session_list(sd_bus_message *reply, void *context, sd_bus_error *error)
{
    (void)error;
    struct logind *logind = context;
    const char *path;
    logind->has_failed = libbus.message_get_error(reply) ||
                         libbus.message_enter_container(reply, 'a', "(susso)") <= 0;
    while (!logind->has_failed &&
           libbus.message_read(reply, "(susso)", NULL, NULL, NULL, NULL, &path) > 0) {
        call(logind, path, "org.freedesktop.DBus.Properties", "GetAll", SERVICE ".Session",
             on_session);
        logind->has_failed |= logind->unanswered > LIMIT_LOGINS;
    }
    count_answer(logind);
    return 0;
}

static void refresh(struct logind *logind)
{
    logind->is_outdated = logind->unanswered > 0;
    if (logind->is_outdated)
        return;
    logind->incoming.count = 0;
    logind->ticks_since_refresh = 0;
    call(logind, "/org/freedesktop/login1", SERVICE ".Manager", "ListSessions", NULL,
         on_session_list);
}

static int on_signal(sd_bus_message *signal, void *context, sd_bus_error *error)
{
    (void)signal, (void)error;
    refresh(context);
    return 0;
}

static void on_lost(void *context)
{
    struct logind *logind = context;
    dbus_close(logind->bus);
    logind->bus = NULL;
    logind->unanswered = logind->ticks_unanswered = 0;
    logind->is_known = false;
    evaluate(logind);
}

/* Looks before opening, so that a PC with no bus is spared libsystemd's memory. */
static void connect_to_bus(struct logind *logind)
{
    if (!getenv("DBUS_SYSTEM_BUS_ADDRESS") && access("/run/dbus/system_bus_socket", F_OK) != 0)
        return;
    if (!(logind->bus = dbus_open(logind->source.context->loop, BUS_SYSTEM, on_lost, logind, NULL)))
        return;
    dbus_watch_name(logind->bus, SERVICE, on_signal, logind);
    libbus.add_match_async(dbus_connection(logind->bus), NULL,
                           "type='signal',sender='" SERVICE
                           "',path_namespace='/org/freedesktop/login1'",
                           on_signal, NULL, logind);
    refresh(logind);
}

static void logind_tick(struct idle_source *source)
{
    struct logind *logind = (struct logind *)source;
    if (!logind->bus) {
        connect_to_bus(logind);
    } else if (logind->unanswered && logind->ticks_unanswered++) {
        logind->is_known = false;
        evaluate(logind);
    } else if (++logind->ticks_since_refresh >= REFRESH_EVERY_TICKS) {
        refresh(logind);
    }
}

static void logind_idle_time_changed(struct idle_source *source)
{
    evaluate((struct logind *)source);
}

static struct idle_source *logind_open(struct source_context *context)
{
    struct logind *logind = mem_new(sizeof *logind);
    logind->source.context = context;
    logind->timer = source_timer(context->loop, logind);
    return &logind->source;
}

static void logind_close(struct idle_source *source)
{
    struct logind *logind = (struct logind *)source;
    dbus_close(logind->bus);
    source_close_handle(logind->timer);
    free(logind->sessions.items);
    free(logind->incoming.items);
    free(source->finding.unseen.items);
    free(logind);
}

const struct source_kind source_logind = {"logind", logind_open, logind_tick,
                                          logind_idle_time_changed, logind_close};
