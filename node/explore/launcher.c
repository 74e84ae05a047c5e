#include "node/explore/launcher.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gossip/update.h"
#include "node/control/client.h"
#include "node/explore/protocol.h"
#include "node/host/daemonize.h"
#include "node/io/send.h"

#define TICK_MS 250

/* Returns whether the command was still there to hear it. */
static bool tell_command(struct launcher *launcher, enum launch_event_kind kind, const char *text)
{
    struct launch_event event = {.index = launcher->index, .kind = kind};
    if (launcher->event_fd < 0)
        return false;
    text_copy(event.job, sizeof event.job, launcher->job);
    text_copy(event.text, sizeof event.text, text);
    bool is_heard = write(launcher->event_fd, &event, sizeof event) == sizeof event;
    if (kind != LAUNCH_PENDING) {
        close(launcher->event_fd);
        launcher->event_fd = -1;
    }
    return is_heard;
}

static void tell_node(struct launcher *launcher, const char *detail, bool has_failed)
{
    if (!launcher->to_node)
        return;
    SEND(launcher->to_node, control_explore_note, .job = span_of_text(launcher->job),
         .detail = span_of_text(detail), .failed = has_failed);
    channel_push(launcher->to_node);
}

void launcher_report_pending(struct launcher *launcher, const char *reason)
{
    tell_node(launcher, reason, false);
    tell_command(launcher, LAUNCH_PENDING, reason);
}

static void finish(struct launcher *launcher)
{
    launcher->is_over = true;
    uv_stop(&launcher->loop);
}

void launcher_fail(struct launcher *launcher, const char *why)
{
    if (!launcher->is_over)
        err_set(&launcher->failure, "%s", why);
    finish(launcher);
}

void launcher_find_cause(char *output, char cause[LIMIT_REASON])
{
    char *rest = NULL;
    cause[0] = '\0';
    for (char *line = strtok_r(output, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        if (text_starts_with(line, REMOTE_ERROR)) {
            text_copy(cause, LIMIT_REASON, line + strlen(REMOTE_ERROR));
            return;
        }
        if (!text_starts_with(line, REMOTE_PREFIX))
            text_copy(cause, LIMIT_REASON, line);
    }
}

/* Carrying the tunnel */

static bool is_for_tunnel(const wire_value *message)
{
    return wire_type(message) >= TUNNEL_FIRST && wire_type(message) <= TUNNEL_LAST;
}

static void on_node_message(void *context, const wire_value *message, struct span bytes)
{
    struct launcher *launcher = context;
    if (wire_type(message) == TUNNEL_LEAVE) {
        finish(launcher);
    } else if (launcher->to_remote && is_for_tunnel(message)) {
        channel_send(launcher->to_remote, bytes);
        if (!launcher->is_up)
            tell_command(launcher, LAUNCH_UP, launcher->arrival);
        launcher->is_up = true;
    }
}

static void on_node_closed(void *context, const char *why)
{
    (void)why;
    struct launcher *launcher = context;
    launcher->to_node = NULL;
    finish(launcher);
}

static void greet(struct launcher *launcher, const wire_value *message)
{
    struct tunnel_status status = WIRE_READ(tunnel_status, message);
    char obstacle[LIMIT_REASON], not_lending[LIMIT_REASON];
    struct member_update self = {0};
    member_update_read(&self, status.self);
    span_to_text(status.obstacle, obstacle, sizeof obstacle);
    span_to_text(status.not_lending, not_lending, sizeof not_lending);
    const struct node_status *node = &self.member.status;
    char *text = launcher->arrival;
    if (obstacle[0]) {
        text_format(text, LIMIT_REASON, "%s cannot run tasks: %s", node->name, obstacle);
        launcher_fail(launcher, text);
    } else if (not_lending[0]) {
        text_format(text, LIMIT_REASON, "%s is up, but not lending: %s", node->name, not_lending);
    } else {
        text_format(text, LIMIT_REASON, "%s is up, with %u slot%s", node->name, node->slots,
                    node->slots == 1 ? "" : "s");
    }
}

static void on_remote_message(void *context, const wire_value *message, struct span bytes)
{
    struct launcher *launcher = context;
    if (wire_type(message) == TUNNEL_STATUS && !launcher->arrival[0])
        greet(launcher, message);
    if (!launcher->is_over && is_for_tunnel(message))
        channel_send(launcher->to_node, bytes);
}

static void on_remote_closed(void *context, const char *why)
{
    struct launcher *launcher = context;
    launcher->to_remote = NULL;
    launcher->has_lost_remote = !launcher->is_over;
    launcher_fail(launcher, why);
}

void launcher_attach_remote(struct launcher *launcher, struct channel *to_remote)
{
    static const struct channel_callbacks callbacks = {.received = on_remote_message,
                                                       .closed = on_remote_closed};
    launcher->to_remote = to_remote;
    channel_listen(to_remote, &callbacks, launcher);
}

static void on_tick(uv_timer_t *timer)
{
    struct launcher *launcher = timer->data;
    if (launcher->is_over)
        return;
    if (!launcher->to_remote)
        launcher->tick(launcher->tick_context);
    else if (uv_now(timer->loop) - channel_last_heard(launcher->to_remote) > TUNNEL_SILENCE_MS)
        launcher_fail(launcher, "the node fell silent");
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    finish(handle->data);
}

void launcher_open_loop(struct launcher *launcher)
{
    static const struct channel_callbacks callbacks = {.received = on_node_message,
                                                       .closed = on_node_closed};
    if (uv_loop_init(&launcher->loop))
        abort();
    uv_timer_init(&launcher->loop, &launcher->timer);
    uv_signal_init(&launcher->loop, &launcher->stop_signal);
    launcher->timer.data = launcher->stop_signal.data = launcher;
    uv_timer_start(&launcher->timer, on_tick, TICK_MS, TICK_MS);
    uv_signal_start(&launcher->stop_signal, on_signal, SIGTERM);
    launcher->to_node = channel_adopt(&launcher->loop, launcher->node_fd, TUNNEL_FRAME_LIMIT);
    launcher->node_fd = -1;
    channel_listen(launcher->to_node, &callbacks, launcher);
}

void launcher_run(struct launcher *launcher)
{
    uv_run(&launcher->loop, UV_RUN_DEFAULT);
    uv_timer_stop(&launcher->timer);
}

void launcher_detach(struct launcher *launcher, int first, int second)
{
    int kept[] = {launcher->event_fd, launcher->node_fd, first, second};
    daemon_detach(kept, COUNT_OF(kept), NULL);
}

/* The node's answer has no key if the host is explored already. */
static int register_with_node(struct launcher *launcher, bool *is_new, struct err *err)
{
    struct buf request = {0}, bytes = {0};
    struct wire_doc reply;
    launcher->node_fd = control_connect(err);
    if (launcher->node_fd < 0)
        return -1;
    CONTROL_BEGIN(&request, control_explore, .engine = span_of_text(launcher->launch->engine),
                  .host = span_of_text(launcher->host ? launcher->host : ""));
    int status = control_exchange(launcher->node_fd, buf_span(&request), &bytes, &reply, err);
    if (!status) {
        struct control_explore_reply answer = WIRE_READ(control_explore_reply, &reply.root);
        *is_new = span_to_bytes(answer.key, &launcher->params.key, sizeof launcher->params.key);
        span_to_text(answer.interface, launcher->interface, sizeof launcher->interface);
        wire_doc_free(&reply);
    }
    buf_free(&request);
    buf_free(&bytes);
    return status;
}

void launcher_main(struct launcher *launcher)
{
    bool is_new = false;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    launcher->params.slots = launcher->launch->slots;
    launcher->params.memory_mb = launcher->launch->memory_mb;
    int status = register_with_node(launcher, &is_new, &launcher->failure);
    if (!status && !is_new)
        tell_command(launcher, LAUNCH_UP, "explored already");
    else if (is_new && launcher->host)
        ssh_launch(launcher);
    else if (is_new)
        batch_launch(launcher);
    /* A failure that nobody saw happen stays in the node's list. */
    const char *why = launcher->failure.text;
    bool was_seen =
        tell_command(launcher, LAUNCH_FAILED, why[0] ? why : "released before it was up");
    if (!was_seen && why[0])
        tell_node(launcher, why, true);
}
