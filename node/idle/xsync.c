#include "node/idle/xsync.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <xcb/xcb.h>
#include <xcb/xcbext.h>

#include "node/idle/source.h"

#define FUNCTIONS(F)                                                                               \
    F(connect)                                                                                     \
    F(disconnect)                                                                                  \
    F(connection_has_error)                                                                        \
    F(get_file_descriptor)                                                                         \
    F(generate_id)                                                                                 \
    F(query_extension)                                                                             \
    F(send_request) F(flush) F(wait_for_reply) F(poll_for_reply) F(poll_for_event)
#define POINTER(name) __typeof__(xcb_##name) *(name);
#define SYMBOL(name) {"xcb_" #name, offsetof(struct xcb_library, name)},

static struct xcb_library {
    FUNCTIONS(POINTER)
} xcb;

/* From the X Synchronization Extension Protocol, version 3.1. */
enum {
    INITIALIZE = 0,
    LIST_SYSTEM_COUNTERS = 1,
    QUERY_COUNTER = 5,
    CREATE_ALARM = 8,
    CHANGE_ALARM
};
enum {
    POSITIVE_COMPARISON = 2,
    NEGATIVE_COMPARISON = 3
};
enum {
    ALARM_NOTIFY = 1,
    ALL_ALARM_FIELDS = 0x3f,
    ABSOLUTE = 0
};
enum {
    REPLY_HEADER = 32,
    COUNTER_VALUE_AT = 8,
    COUNTER_NAME_SIZE_AT = 12,
    COUNTER_NAME_AT = 14
};

struct xsync {
    xcb_connection_t *connection;
    uint8_t opcode, first_event;
    uint32_t counter, alarm;
    bool has_alarm, is_asking;
    unsigned query;
};

bool xsync_load(void)
{
    static const struct source_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    static bool is_loaded;
    if (!is_loaded)
        is_loaded = source_load("libxcb.so.1", symbols, COUNT_OF(symbols), &xcb);
    return is_loaded;
}

static unsigned send_request(struct xsync *xsync, uint8_t minor, const void *body, size_t size)
{
    uint8_t header[4] = {0, minor};
    /* xcb fills in the header, and borrows the two places before it. */
    struct iovec parts[4] = {[2] = {header, sizeof header}, [3] = {(void *)body, size}};
    xcb_protocol_request_t request = {
        .count = size ? 2 : 1, .opcode = xsync->opcode, .isvoid = minor >= CREATE_ALARM};
    int flags = request.isvoid ? 0 : XCB_REQUEST_CHECKED;
    unsigned sequence = xcb.send_request(xsync->connection, flags, parts + 2, &request);
    xcb.flush(xsync->connection);
    return sequence;
}

static bool find_extension(struct xsync *xsync, const char *name)
{
    unsigned sequence = xcb.query_extension(xsync->connection, strlen(name), name).sequence;
    xcb_query_extension_reply_t *reply = xcb.wait_for_reply(xsync->connection, sequence, NULL);
    bool is_found = reply && reply->present;
    if (is_found) {
        xsync->opcode = reply->major_opcode;
        xsync->first_event = reply->first_event;
    }
    free(reply);
    return is_found;
}

static bool find_idle_counter(struct xsync *xsync)
{
    static const char wanted[] = "IDLETIME";
    static const uint8_t version[4] = {3, 1};
    free(xcb.wait_for_reply(xsync->connection,
                            send_request(xsync, INITIALIZE, version, sizeof version), NULL));
    xcb_generic_reply_t *reply = xcb.wait_for_reply(
        xsync->connection, send_request(xsync, LIST_SYSTEM_COUNTERS, NULL, 0), NULL);
    size_t end = reply ? REPLY_HEADER + (size_t)reply->length * 4 : 0;
    for (size_t at = REPLY_HEADER; at + COUNTER_NAME_AT + strlen(wanted) <= end;) {
        const uint8_t *entry = (const uint8_t *)reply + at;
        uint16_t size;
        memcpy(&size, entry + COUNTER_NAME_SIZE_AT, sizeof size);
        if (size == strlen(wanted) && memcmp(entry + COUNTER_NAME_AT, wanted, size) == 0)
            memcpy(&xsync->counter, entry, sizeof xsync->counter);
        at += (COUNTER_NAME_AT + (size_t)size + 3) / 4 * 4;
    }
    free(reply);
    return xsync->counter != 0;
}

struct xsync *xsync_connect(const char *display)
{
    struct xsync *xsync = mem_new(sizeof *xsync);
    xsync->connection = xcb.connect(display, NULL);
    /* Xwayland hears only of the input that goes to its own windows. */
    if (xcb.connection_has_error(xsync->connection) || find_extension(xsync, "XWAYLAND") ||
        !find_extension(xsync, "SYNC") || !find_idle_counter(xsync)) {
        xsync_close(xsync);
        return NULL;
    }
    xsync->alarm = xcb.generate_id(xsync->connection);
    return xsync;
}

void xsync_close(struct xsync *xsync)
{
    if (!xsync)
        return;
    xcb.disconnect(xsync->connection);
    free(xsync);
}

int xsync_fd(const struct xsync *xsync)
{
    return xcb.get_file_descriptor(xsync->connection);
}

bool xsync_ask(struct xsync *xsync)
{
    if (xsync->is_asking)
        return false;
    xsync->query = send_request(xsync, QUERY_COUNTER, &xsync->counter, sizeof xsync->counter);
    xsync->is_asking = true;
    return true;
}

/* A comparison, unlike a transition, also fires if it already holds, so no input can slip by. */
void xsync_set_alarm(struct xsync *xsync, bool at_least, uint64_t ms)
{
    uint64_t value = at_least ? ms : ms - 1;
    struct {
        uint32_t alarm, fields, counter, value_type, value[2], test, delta[2], wants_events;
    } body = {.alarm = xsync->alarm,
              .fields = ALL_ALARM_FIELDS,
              .counter = xsync->counter,
              .value_type = ABSOLUTE,
              .value = {(uint32_t)(value >> 32), (uint32_t)value},
              .test = at_least ? POSITIVE_COMPARISON : NEGATIVE_COMPARISON,
              .wants_events = true};
    send_request(xsync, xsync->has_alarm ? CHANGE_ALARM : CREATE_ALARM, &body, sizeof body);
    xsync->has_alarm = true;
}

/* Replies and alarms hold the value at the same place. */
static uint64_t take_value(void *packet)
{
    uint32_t halves[2];
    memcpy(halves, (uint8_t *)packet + COUNTER_VALUE_AT, sizeof halves);
    free(packet);
    return (uint64_t)halves[0] << 32 | halves[1];
}

static int read_next(struct xsync *xsync, uint64_t *idle_ms)
{
    void *reply = NULL;
    if (xsync->is_asking && xcb.poll_for_reply(xsync->connection, xsync->query, &reply, NULL)) {
        xsync->is_asking = false;
        if (!reply)
            return -1;
        *idle_ms = take_value(reply);
        return 1;
    }
    for (xcb_generic_event_t *event; (event = xcb.poll_for_event(xsync->connection));) {
        uint8_t type = event->response_type;
        if (type == xsync->first_event + ALARM_NOTIFY) {
            *idle_ms = take_value(event);
            return 1;
        }
        free(event);
        if (type == 0) /* an error */
            return -1;
    }
    return xcb.connection_has_error(xsync->connection) ? -1 : 0;
}

/* Looking for events may take the answer off the socket, where no poll would see it again. */
int xsync_read(struct xsync *xsync, uint64_t *idle_ms)
{
    int result = read_next(xsync, idle_ms);
    return result == 0 && xsync->is_asking ? read_next(xsync, idle_ms) : result;
}
