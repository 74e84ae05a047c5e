#include "node/tray/node_client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "node/control/client.h"
#include "node/idle/idle.h"
#include "node/proto/control.h"

#define MOST_WAITING_COMMANDS 8

enum node_client_call_kind {
    CALL_ACTIVITY,
    CALL_COMMAND,
    CALL_STATUS,
};

/* One request. It belongs to the worker thread until it has ended. */
struct node_client_call {
    enum node_client_call_kind kind;
    int (*connect_to_node)(struct err *err);
    struct control_call control;
    bool has_failed;
    struct err err;
};

struct node_client {
    uv_loop_t *loop;
    struct node_client_callbacks callbacks;
    uv_work_t work;
    uv_timer_t reminder;
    struct node_client_call call;
    bool is_busy, is_closing, reminder_is_closed;

    bool activity_is_due, status_is_due;
    struct buf commands[MOST_WAITING_COMMANDS];
    size_t command_count;

    bool has_report;
    struct status_report report;
    struct err trouble;
    struct idle_monitor *idle; /* only while there is a node that may lend */
};

static void proceed(struct node_client *client);

/* Desktop activity */

static void on_activity(void *context)
{
    struct node_client *client = context;
    client->activity_is_due = true;
    proceed(client);
}

static void on_reminder(uv_timer_t *reminder)
{
    on_activity(reminder->data);
}

static void stop_watching(struct node_client *client)
{
    idle_close(client->idle);
    client->idle = NULL;
    uv_timer_stop(&client->reminder);
}

static void watch_for(struct node_client *client, const struct status_report *node)
{
    if (!client->idle) {
        client->idle = idle_open(client->loop, IDLE_FROM_SESSION, node->idle_after_seconds,
                                 on_activity, client);
        uv_timer_start(&client->reminder, on_reminder, 0, IDLE_REPORT_MS);
        return;
    }
    client->activity_is_due |= node->pid != client->report.pid;
    if (node->idle_after_seconds != client->report.idle_after_seconds)
        idle_set_timeout(client->idle, node->idle_after_seconds);
}

/* Calls */

static void run_call(uv_work_t *work)
{
    struct node_client_call *call = &((struct node_client *)work->data)->call;
    call->has_failed = control_call(&call->control, call->connect_to_node(&call->err), &call->err);
}

static void take_report(struct node_client *client, struct node_client_call *call)
{
    struct status_report report = {0};
    if (!call->has_failed)
        status_read(&report, call->control.reply);
    if (call->has_failed || report.is_guest)
        stop_watching(client);
    else
        watch_for(client, &report);
    status_free(&client->report);
    client->report = report;
    client->has_report = !call->has_failed;
    client->trouble = call->has_failed ? call->err : (struct err){0};
    client->callbacks.updated(client->callbacks.context);
}

static void take_answer(struct node_client *client, struct node_client_call *call)
{
    if (call->kind == CALL_STATUS) {
        take_report(client, call);
        return;
    }
    client->status_is_due |= call->kind == CALL_COMMAND || call->has_failed;
    if (call->has_failed && call->kind == CALL_COMMAND)
        client->callbacks.refused(client->callbacks.context, call->err.text);
    if (call->has_failed && call->kind == CALL_ACTIVITY) {
        log_debug("cannot report activity: %s", call->err.text);
        client->activity_is_due = false; /* or reminders would keep the status from its turn */
    }
}

static void on_call_ended(uv_work_t *work, int status)
{
    (void)status;
    struct node_client *client = work->data;
    if (!client->is_closing)
        take_answer(client, &client->call);
    control_call_free(&client->call.control);
    client->is_busy = false;
    proceed(client);
}

/* The owner's return comes first. Without a source, the tray has nothing to say of the owner. */
static bool choose_call(struct node_client *client, struct node_client_call *call)
{
    if (client->activity_is_due && client->idle && idle_source_names(client->idle)[0]) {
        client->activity_is_due = false;
        call->kind = CALL_ACTIVITY;
        CONTROL_BEGIN(&call->control.request, control_activity,
                      .present = idle_owner_is_present(client->idle));
    } else if (client->command_count) {
        call->kind = CALL_COMMAND;
        call->control.request = client->commands[0];
        memmove(client->commands, client->commands + 1,
                --client->command_count * sizeof client->commands[0]);
    } else if (client->status_is_due && !client->is_closing) {
        client->status_is_due = false;
        call->kind = CALL_STATUS;
        control_begin(&call->control.request, CONTROL_STATUS);
    } else {
        return false;
    }
    return true;
}

static void proceed(struct node_client *client)
{
    if (client->is_busy)
        return;
    client->is_busy = choose_call(client, &client->call);
    if (client->is_busy) {
        uv_queue_work(client->loop, &client->work, run_call, on_call_ended);
    } else if (client->reminder_is_closed) {
        status_free(&client->report);
        free(client);
    }
}

struct node_client *node_client_open(uv_loop_t *loop, int (*connect_to_node)(struct err *err),
                                     const struct node_client_callbacks *callbacks)
{
    struct node_client *client = mem_new(sizeof *client);
    client->loop = loop;
    client->callbacks = *callbacks;
    client->call.connect_to_node = connect_to_node;
    uv_timer_init(loop, &client->reminder);
    client->work.data = client->reminder.data = client;
    return client;
}

static void on_reminder_closed(uv_handle_t *reminder)
{
    struct node_client *client = reminder->data;
    client->reminder_is_closed = true;
    proceed(client);
}

void node_client_close(struct node_client *client)
{
    client->is_closing = true;
    stop_watching(client);
    uv_close((uv_handle_t *)&client->reminder, on_reminder_closed);
}

void node_client_refresh(struct node_client *client)
{
    client->status_is_due = true;
    proceed(client);
}

void node_client_command(struct node_client *client, struct buf *request)
{
    if (client->command_count == MOST_WAITING_COMMANDS) {
        buf_free(request);
        client->callbacks.refused(client->callbacks.context, "the node does not keep up");
        return;
    }
    client->commands[client->command_count++] = *request;
    *request = (struct buf){0};
    proceed(client);
}

const struct status_report *node_client_report(const struct node_client *client)
{
    return client->has_report ? &client->report : NULL;
}

const char *node_client_trouble(const struct node_client *client)
{
    const struct err *trouble = &client->trouble;
    return trouble->text[0] && trouble->number != ENOENT ? trouble->text : NULL;
}
