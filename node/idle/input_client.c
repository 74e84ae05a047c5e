/* The input devices as mesh-input reports them, for the service. Only a report shows absence:
 * silence never does. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/str.h"
#include "node/idle/input_helper.h"
#include "node/idle/source.h"

#define MOST_SILENCE_MS (INPUT_HELPER_PERIOD_MS * 5 / 2)

struct input_client {
    struct idle_source source;
    int fd;
    uv_poll_t *poll; /* NULL while there is no connection */
    uv_timer_t *silence;
    bool is_watching, has_seen_input;
    uint64_t input_ms;
    uint64_t quiet_since_ms, quiet_until_ms; /* what unbroken reports cover, while watching */
};

static enum activity evaluate(const struct input_client *client)
{
    const struct source_context *context = client->source.context;
    if (client->has_seen_input && uv_now(context->loop) - client->input_ms < context->idle_after_ms)
        return ACTIVITY_PRESENT;
    if (!client->is_watching)
        return ACTIVITY_UNKNOWN;
    if (client->quiet_until_ms - client->quiet_since_ms >= context->idle_after_ms)
        return ACTIVITY_AWAY;
    bool follows_input = client->has_seen_input && client->quiet_since_ms == client->input_ms;
    return follows_input ? ACTIVITY_PRESENT : ACTIVITY_TOO_SOON;
}

static void update(struct idle_source *source)
{
    source_report(source, evaluate((struct input_client *)source));
}

static void disconnect(struct input_client *client)
{
    if (!client->poll)
        return;
    source_close_handle(client->poll);
    close(client->fd);
    client->poll = NULL;
    client->is_watching = false;
}

static void on_silence(uv_timer_t *timer)
{
    struct input_client *client = timer->data;
    client->is_watching = false;
    update(&client->source);
}

static void take_report(struct input_client *client, char report)
{
    uint64_t now_ms = uv_now(client->source.context->loop);
    if (report == INPUT_SEEN) {
        client->has_seen_input = true;
        client->input_ms = now_ms;
    }
    if (report != INPUT_NONE || !client->is_watching)
        client->quiet_since_ms = now_ms;
    client->quiet_until_ms = now_ms;
    client->is_watching = report == INPUT_SEEN || report == INPUT_NONE;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct input_client *client = poll->data;
    char reports[512];
    ssize_t count = read(client->fd, reports, sizeof reports);
    for (ssize_t i = 0; i < count; i++)
        take_report(client, reports[i]);
    if (status < 0 || count == 0 || (count < 0 && errno != EAGAIN))
        disconnect(client);
    else if (count > 0)
        uv_timer_start(client->silence, on_silence, MOST_SILENCE_MS, 0);
    update(&client->source);
}

/* Only root can have made a socket in /run. */
static void connect_to_helper(struct input_client *client)
{
    const struct source_context *context = client->source.context;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_format(address.sun_path, sizeof address.sun_path, "%s" INPUT_HELPER_SOCKET, context->root);
    client->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (client->fd < 0)
        return;
    if (connect(client->fd, (struct sockaddr *)&address, sizeof address) ||
        !(client->poll = source_poll(context->loop, client->fd, on_readable, client)))
        close(client->fd);
}

static void client_tick(struct idle_source *source)
{
    struct input_client *client = (struct input_client *)source;
    if (!client->poll)
        connect_to_helper(client);
    update(source);
}

static void client_close(struct idle_source *source)
{
    struct input_client *client = (struct input_client *)source;
    disconnect(client);
    source_close_handle(client->silence);
    free(client);
}

static struct idle_source *client_open(struct source_context *context)
{
    struct input_client *client = mem_new(sizeof *client);
    client->source = (struct idle_source){context, {.coverage = COVERAGE_ALL}};
    client->silence = source_timer(context->loop, client);
    return &client->source;
}

const struct source_kind source_input_helper = {"evdev", client_open, client_tick, update,
                                                client_close};
