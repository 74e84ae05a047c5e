#include "node/tray/node_client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "node/control/client.h"
#include "node/proto/control.h"
#include "node/idle/idle.h"

#define MOST_WAITING_COMMANDS 8

enum errand_kind {
    ERRAND_ACTIVITY,
    ERRAND_COMMAND,
    ERRAND_STATUS,
};

/* One request. It belongs to the worker thread until it has ended. */
struct errand {
    enum errand_kind kind;
    int (*connect_to_node)(struct err *err);
    struct buf request;
    bool has_failed;
    struct err err;
    struct report report;
};

struct contact {
    uv_loop_t *loop;
    struct contact_callbacks callbacks;
    uv_work_t work;
    uv_timer_t reminder;
    struct errand errand;
    bool is_busy, is_closing, reminder_is_closed;

    bool activity_is_due, status_is_due;
    struct buf commands[MOST_WAITING_COMMANDS];
    size_t command_count;

    bool has_report;
    struct report report;
    struct err trouble;
    struct presence *presence; /* only while there is a node that may lend */
};

static void proceed(struct contact *contact);

/* Desktop activity */

static void on_activity(void *context)
{
    struct contact *contact = context;
    contact->activity_is_due = true;
    proceed(contact);
}

static void on_reminder(uv_timer_t *reminder)
{
    on_activity(reminder->data);
}

static void stop_watching(struct contact *contact)
{
    if (contact->presence)
        presence_close(contact->presence);
    contact->presence = NULL;
    uv_timer_stop(&contact->reminder);
}

static void watch_for(struct contact *contact, const struct report *node)
{
    if (!contact->presence) {
        contact->presence = presence_open(contact->loop, PRESENCE_SESSION, node->idle_after_seconds,
                                          on_activity, contact);
        uv_timer_start(&contact->reminder, on_reminder, 0, PRESENCE_REPORT_MS);
        return;
    }
    contact->activity_is_due |= node->pid != contact->report.pid;
    if (node->idle_after_seconds != contact->report.idle_after_seconds)
        presence_set_idle_after(contact->presence, node->idle_after_seconds);
}

/* Errands */

static void run_errand(uv_work_t *work)
{
    struct errand *errand = &((struct contact *)work->data)->errand;
    struct buf bytes = {0};
    struct wire_doc reply;
    int fd = errand->connect_to_node(&errand->err);
    errand->has_failed =
        fd < 0 || control_exchange(fd, buf_span(&errand->request), &bytes, &reply, &errand->err);
    if (!errand->has_failed) {
        if (errand->kind == ERRAND_STATUS)
            report_read(&errand->report, &reply.root);
        wire_doc_free(&reply);
    }
    if (fd >= 0)
        close(fd);
    buf_free(&bytes);
}

static void take_report(struct contact *contact, struct errand *errand)
{
    if (errand->has_failed || errand->report.is_guest)
        stop_watching(contact);
    else
        watch_for(contact, &errand->report);
    report_free(&contact->report);
    contact->report = errand->report;
    errand->report = (struct report){0};
    contact->has_report = !errand->has_failed;
    contact->trouble = errand->has_failed ? errand->err : (struct err){0};
    contact->callbacks.updated(contact->callbacks.context);
}

static void take_answer(struct contact *contact, struct errand *errand)
{
    if (errand->kind == ERRAND_STATUS) {
        take_report(contact, errand);
        return;
    }
    contact->status_is_due |= errand->kind == ERRAND_COMMAND || errand->has_failed;
    if (errand->has_failed && errand->kind == ERRAND_COMMAND)
        contact->callbacks.refused(contact->callbacks.context, errand->err.text);
    if (errand->has_failed && errand->kind == ERRAND_ACTIVITY) {
        log_debug("cannot report activity: %s", errand->err.text);
        contact->activity_is_due = false; /* or reminders would keep the status from its turn */
    }
}

static void on_errand_ended(uv_work_t *work, int status)
{
    (void)status;
    struct contact *contact = work->data;
    if (!contact->is_closing)
        take_answer(contact, &contact->errand);
    buf_free(&contact->errand.request);
    report_free(&contact->errand.report);
    contact->is_busy = false;
    proceed(contact);
}

/* The owner's return comes first. Without a source, the tray has nothing to say of the owner. */
static bool choose_errand(struct contact *contact, struct errand *errand)
{
    if (contact->activity_is_due && contact->presence &&
        presence_source_names(contact->presence)[0]) {
        contact->activity_is_due = false;
        errand->kind = ERRAND_ACTIVITY;
        struct wire_out out = control_begin(&errand->request, CONTROL_ACTIVITY);
        wire_put_bool(&out, "present", presence_is_present(contact->presence));
    } else if (contact->command_count) {
        errand->kind = ERRAND_COMMAND;
        errand->request = contact->commands[0];
        memmove(contact->commands, contact->commands + 1,
                --contact->command_count * sizeof contact->commands[0]);
    } else if (contact->status_is_due && !contact->is_closing) {
        contact->status_is_due = false;
        errand->kind = ERRAND_STATUS;
        control_begin(&errand->request, CONTROL_STATUS);
    } else {
        return false;
    }
    return true;
}

static void proceed(struct contact *contact)
{
    if (contact->is_busy)
        return;
    contact->is_busy = choose_errand(contact, &contact->errand);
    if (contact->is_busy) {
        uv_queue_work(contact->loop, &contact->work, run_errand, on_errand_ended);
    } else if (contact->reminder_is_closed) {
        report_free(&contact->report);
        free(contact);
    }
}

struct contact *contact_open(uv_loop_t *loop, int (*connect_to_node)(struct err *err),
                             const struct contact_callbacks *callbacks)
{
    struct contact *contact = mem_new(sizeof *contact);
    contact->loop = loop;
    contact->callbacks = *callbacks;
    contact->errand.connect_to_node = connect_to_node;
    uv_timer_init(loop, &contact->reminder);
    contact->work.data = contact->reminder.data = contact;
    return contact;
}

static void on_reminder_closed(uv_handle_t *reminder)
{
    struct contact *contact = reminder->data;
    contact->reminder_is_closed = true;
    proceed(contact);
}

void contact_close(struct contact *contact)
{
    contact->is_closing = true;
    stop_watching(contact);
    uv_close((uv_handle_t *)&contact->reminder, on_reminder_closed);
}

void contact_refresh(struct contact *contact)
{
    contact->status_is_due = true;
    proceed(contact);
}

void contact_command(struct contact *contact, struct buf *request)
{
    if (contact->command_count == MOST_WAITING_COMMANDS) {
        buf_free(request);
        contact->callbacks.refused(contact->callbacks.context, "the node does not keep up");
        return;
    }
    contact->commands[contact->command_count++] = *request;
    *request = (struct buf){0};
    proceed(contact);
}

const struct report *contact_report(const struct contact *contact)
{
    return contact->has_report ? &contact->report : NULL;
}

const char *contact_trouble(const struct contact *contact)
{
    const struct err *trouble = &contact->trouble;
    return trouble->text[0] && trouble->number != ENOENT ? trouble->text : NULL;
}
