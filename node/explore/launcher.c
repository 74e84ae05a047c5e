#include "node/explore/launcher.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gossip/update.h"
#include "node/control/client.h"
#include "node/proto/control.h"
#include "node/explore/protocol.h"
#include "node/host/daemonize.h"
#include "node/io/send.h"

#define TICK_MS 250

/* Returns whether the command was still there to hear it. */
static bool tell_command(struct escort *escort, enum news_kind kind, const char *text)
{
    struct news news = {.index = escort->index, .kind = kind};
    if (escort->news_fd < 0)
        return false;
    text_copy(news.job, sizeof news.job, escort->job);
    text_copy(news.text, sizeof news.text, text);
    bool is_heard = write(escort->news_fd, &news, sizeof news) == sizeof news;
    if (kind != NEWS_PENDING) {
        close(escort->news_fd);
        escort->news_fd = -1;
    }
    return is_heard;
}

static void tell_node(struct escort *escort, const char *detail, bool has_failed)
{
    if (!escort->near)
        return;
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, CONTROL_EXPLORE_NOTE);
    wire_put_text(&out, "job", escort->job);
    wire_put_text(&out, "detail", detail);
    wire_put_bool(&out, "failed", has_failed);
    send_and_free(escort->near, &message);
    channel_push(escort->near);
}

void escort_say_pending(struct escort *escort, const char *reason)
{
    tell_node(escort, reason, false);
    tell_command(escort, NEWS_PENDING, reason);
}

static void finish(struct escort *escort)
{
    escort->is_over = true;
    uv_stop(&escort->loop);
}

void escort_fail(struct escort *escort, const char *why)
{
    if (!escort->is_over)
        err_set(&escort->failure, "%s", why);
    finish(escort);
}

void escort_find_cause(char *output, char cause[LIMIT_REASON])
{
    char *rest = NULL;
    cause[0] = '\0';
    for (char *line = strtok_r(output, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        if (text_starts_with(line, FAR_ERROR)) {
            text_copy(cause, LIMIT_REASON, line + strlen(FAR_ERROR));
            return;
        }
        if (!text_starts_with(line, FAR_PREFIX))
            text_copy(cause, LIMIT_REASON, line);
    }
}

/* Carrying the tether */

static bool is_for_tether(const wire_value *message)
{
    return wire_type(message) >= TETHER_FIRST && wire_type(message) <= TETHER_LAST;
}

static void on_near_message(void *context, const wire_value *message, struct span bytes)
{
    struct escort *escort = context;
    if (wire_type(message) == TETHER_LEAVE) {
        finish(escort);
    } else if (escort->far && is_for_tether(message)) {
        channel_send(escort->far, bytes);
        if (!escort->is_up)
            tell_command(escort, NEWS_UP, escort->arrival);
        escort->is_up = true;
    }
}

static void on_near_closed(void *context, const char *why)
{
    (void)why;
    struct escort *escort = context;
    escort->near = NULL;
    finish(escort);
}

static void greet(struct escort *escort, const wire_value *vitals)
{
    char obstacle[LIMIT_REASON], not_lending[LIMIT_REASON];
    struct record self = {0};
    record_read(&self, wire_get(vitals, "self"));
    wire_text(vitals, "obstacle", obstacle, sizeof obstacle);
    wire_text(vitals, "not_lending", not_lending, sizeof not_lending);
    const struct vitals *far = &self.member.vitals;
    char *text = escort->arrival;
    if (obstacle[0]) {
        text_format(text, LIMIT_REASON, "%s cannot run tasks: %s", far->name, obstacle);
        escort_fail(escort, text);
    } else if (not_lending[0]) {
        text_format(text, LIMIT_REASON, "%s is up, but not lending: %s", far->name, not_lending);
    } else {
        text_format(text, LIMIT_REASON, "%s is up, with %u slot%s", far->name, far->slots,
                    far->slots == 1 ? "" : "s");
    }
}

static void on_far_message(void *context, const wire_value *message, struct span bytes)
{
    struct escort *escort = context;
    if (wire_type(message) == TETHER_VITALS && !escort->arrival[0])
        greet(escort, message);
    if (!escort->is_over && is_for_tether(message))
        channel_send(escort->near, bytes);
}

static void on_far_closed(void *context, const char *why)
{
    struct escort *escort = context;
    escort->far = NULL;
    escort->has_lost_far = !escort->is_over;
    escort_fail(escort, why);
}

void escort_take_far(struct escort *escort, struct channel *far)
{
    static const struct channel_callbacks callbacks = {.received = on_far_message,
                                                       .closed = on_far_closed};
    escort->far = far;
    channel_listen(far, &callbacks, escort);
}

static void on_tick(uv_timer_t *timer)
{
    struct escort *escort = timer->data;
    if (escort->is_over)
        return;
    if (!escort->far)
        escort->tick(escort->tick_context);
    else if (uv_now(timer->loop) - channel_last_heard(escort->far) > TETHER_SILENCE_MS)
        escort_fail(escort, "the node fell silent");
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    finish(handle->data);
}

void escort_open_loop(struct escort *escort)
{
    static const struct channel_callbacks callbacks = {.received = on_near_message,
                                                       .closed = on_near_closed};
    if (uv_loop_init(&escort->loop))
        abort();
    uv_timer_init(&escort->loop, &escort->timer);
    uv_signal_init(&escort->loop, &escort->stop_signal);
    escort->timer.data = escort->stop_signal.data = escort;
    uv_timer_start(&escort->timer, on_tick, TICK_MS, TICK_MS);
    uv_signal_start(&escort->stop_signal, on_signal, SIGTERM);
    escort->near = channel_adopt(&escort->loop, escort->node_fd, TETHER_FRAME_LIMIT);
    escort->node_fd = -1;
    channel_listen(escort->near, &callbacks, escort);
}

void escort_run(struct escort *escort)
{
    uv_run(&escort->loop, UV_RUN_DEFAULT);
    uv_timer_stop(&escort->timer);
}

void escort_detach(struct escort *escort, int first, int second)
{
    int kept[] = {escort->news_fd, escort->node_fd, first, second};
    process_detach(kept, COUNT_OF(kept), NULL);
}

/* The node's answer has no key if the host is explored already. */
static int enlist(struct escort *escort, bool *is_new, struct err *err)
{
    struct buf request = {0}, bytes = {0};
    struct wire_doc reply;
    if ((escort->node_fd = control_connect(err)) < 0)
        return -1;
    struct wire_out out = control_begin(&request, CONTROL_EXPLORE);
    wire_put_text(&out, "engine", escort->expedition->engine);
    wire_put_text(&out, "host", escort->host ? escort->host : "");
    int status = control_exchange(escort->node_fd, buf_span(&request), &bytes, &reply, err);
    if (!status) {
        *is_new = wire_exact(&reply.root, "key", &escort->orders.key, sizeof escort->orders.key);
        wire_text(&reply.root, "interface", escort->interface, sizeof escort->interface);
        wire_doc_free(&reply);
    }
    buf_free(&request);
    buf_free(&bytes);
    return status;
}

void escort_main(struct escort *escort)
{
    bool is_new = false;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    escort->orders.slots = escort->expedition->slots;
    escort->orders.memory_mb = escort->expedition->memory_mb;
    if (!enlist(escort, &is_new, &escort->failure) && !is_new)
        tell_command(escort, NEWS_UP, "explored already");
    else if (is_new && escort->host)
        ssh_escort(escort);
    else if (is_new)
        batch_escort(escort);
    /* A failure that nobody saw happen stays in the node's list. */
    const char *why = escort->failure.text;
    if (!tell_command(escort, NEWS_FAILED, why[0] ? why : "released before it was up") && why[0])
        tell_node(escort, why, true);
}
