#include "node/node.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/log.h"
#include "node/control/protocol.h"
#include "node/control/report.h"
#include "node/control/server.h"
#include "node/host/lock.h"
#include "node/host/log_file.h"
#include "node/host/probe.h"
#include "node/host/process.h"
#include "node/work.h"

#define CHORES_INTERVAL_MS 2000
#define LOCK_REFRESH_MS (3600 * 1000)
/* For goodbyes to leave. A peer or a wrapper that takes nothing must not keep the node up. */
#define STOP_TIMEOUT_MS 3000

static const int stop_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct node {
    uv_loop_t loop;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    uv_timer_t chores, stopper;
    const struct settings *settings;
    const struct folders *folders;
    int lock_fd;
    uint64_t next_lock_refresh;

    struct identity identity;
    char name[LIMIT_NAME];
    uint32_t cpus;
    struct room *room; /* these three are NULL once the node is stopping */
    struct work *work;
    struct control_server *server;
    char logged_advice[LIMIT_REASON], logged_not_lending[LIMIT_REASON];
};

/* The room's callbacks */

static void read_vitals(void *context, struct vitals *out)
{
    struct node *node = context;
    struct work_status status = {0};
    if (node->work)
        work_read_status(node->work, &status);
    *out = (struct vitals){
        .cpus = node->cpus,
        .slots = status.slots,
        .running = status.running,
        .queued = status.queued,
        .owner_present = node->settings->policy != LENDING_DEDICATED,
        .priority = PRIORITY_NORMAL,
    };
    text_copy(out->name, sizeof out->name, node->name);
    probe_vitals(out);
}

static void on_member_changed(void *context, const struct member *member)
{
    struct node *node = context;
    if (node->work)
        work_member_changed(node->work, member);
}

static void on_key_changed(void *context)
{
    struct node *node = context;
    if (node->work)
        work_key_changed(node->work);
}

static void on_accepted(void *context, int socket_fd)
{
    struct node *node = context;
    if (node->work)
        work_accept(node->work, socket_fd);
    else
        close(socket_fd);
}

/* Stopping */

static void on_stop_timeout(uv_timer_t *stopper)
{
    uv_stop(stopper->loop);
}

/* Work goes before the room, and may still use it while it closes. */
static void stop(struct node *node)
{
    if (node->server)
        control_server_close(node->server);
    node->server = NULL;
    if (node->work)
        work_close(node->work);
    node->work = NULL;
    if (node->room)
        room_close(node->room);
    node->room = NULL;
    uv_timer_stop(&node->chores);
    if (!uv_is_active((uv_handle_t *)&node->stopper))
        uv_timer_start(&node->stopper, on_stop_timeout, STOP_TIMEOUT_MS, 0);
}

static void on_signal(uv_signal_t *handle, int number)
{
    log_info("stopping: %s", strsignal(number));
    stop(handle->data);
}

/* Requests */

static void answer_status(struct node *node, struct channel *channel)
{
    struct room_status room;
    struct work_status work;
    room_read_status(node->room, &room);
    work_read_status(node->work, &work);
    struct report report = {
        .self = {.id = node->identity.id, .address = room.address, .state = MEMBER_ALIVE},
        .joined = room.joined,
        .pid = (uint32_t)getpid(),
        .door_seconds = room.door_seconds,
        .lent = work.lent,
        .borrowed = work.borrowed,
    };
    read_vitals(node, &report.self.vitals);
    text_copy(report.policy, sizeof report.policy, settings_policy_name(node->settings->policy));
    text_copy(report.advice, sizeof report.advice, room.advice);
    text_copy(report.not_lending, sizeof report.not_lending, work.not_lending);
    for (size_t i = 0; i < room_member_count(node->room); i++)
        VEC_PUSH(report.peers, *room_member_at(node->room, i));

    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
    report_write(&report, &out);
    control_reply(channel, &reply);
    report_free(&report);
}

static void answer_ok(struct channel *channel)
{
    struct buf reply = {0};
    wire_begin_message(&reply, CONTROL_OK);
    control_reply(channel, &reply);
}

static void answer_invite(struct node *node, struct channel *channel)
{
    struct buf code = {0}, reply = {0};
    struct err err;
    if (room_invite(node->room, &code, &err)) {
        control_refuse(channel, err.text);
    } else {
        struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
        wire_put_bytes(&out, "code", buf_span(&code));
        control_reply(channel, &reply);
    }
    buf_free(&code);
}

static void answer_door(struct node *node, const struct control_request *request)
{
    struct err err;
    if (room_set_door(node->room, wire_bool(request->message, "open"), &err))
        control_refuse(request->channel, err.text);
    else
        answer_ok(request->channel);
}

static void answer_down(struct node *node, const struct control_request *request)
{
    /* This copy is left for the kernel to close, which tells the caller that the node is gone. */
    fcntl(request->socket_fd, F_DUPFD_CLOEXEC, 0);
    answer_ok(request->channel);
    log_info("stopping: mesh down");
    stop(node);
}

static void on_request(void *context, const struct control_request *request)
{
    struct node *node = context;
    switch (wire_type(request->message)) {
    case CONTROL_RUN:
        work_submit(node->work, request->channel, request->pid, request->message);
        break;
    case CONTROL_STATUS:
        answer_status(node, request->channel);
        break;
    case CONTROL_INVITE:
        answer_invite(node, request->channel);
        break;
    case CONTROL_DOOR:
        answer_door(node, request);
        break;
    case CONTROL_DOWN:
        answer_down(node, request);
        break;
    default:
        control_refuse(request->channel,
                       "the running node is too old for this: run `mesh down`, then `mesh up`");
    }
}

/* Chores */

static void log_if_new(char logged[LIMIT_REASON], const char *prefix, const char *text)
{
    if (text[0] && strcmp(logged, text) != 0)
        log_info("%s%s", prefix, text);
    text_copy(logged, LIMIT_REASON, text);
}

static void on_chores(uv_timer_t *chores)
{
    struct node *node = chores->data;
    struct room_status room;
    struct work_status work;
    room_read_status(node->room, &room);
    work_read_status(node->work, &work);
    log_if_new(node->logged_advice, "", room.advice);
    log_if_new(node->logged_not_lending, "not lending: ", work.not_lending);
    if (!node->settings->in_foreground)
        log_file_rotate(node->folders);
    if (uv_now(&node->loop) >= node->next_lock_refresh) {
        lock_refresh(node->folders, node->lock_fd);
        node->next_lock_refresh = uv_now(&node->loop) + LOCK_REFRESH_MS;
    }
}

/* Starting */

/* `nohup mesh up --foreground` is meant to outlive its terminal. */
static bool is_under_nohup(const struct node *node)
{
    struct sigaction action;
    return node->settings->in_foreground && !sigaction(SIGHUP, NULL, &action) &&
           action.sa_handler == SIG_IGN;
}

/* None of these handles keeps the loop running once the node's parts have closed. */
static void open_handles(struct node *node)
{
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&node->loop, &node->signals[i]);
        node->signals[i].data = node;
        if (stop_signals[i] != SIGHUP || !is_under_nohup(node))
            uv_signal_start(&node->signals[i], on_signal, stop_signals[i]);
        uv_unref((uv_handle_t *)&node->signals[i]);
    }
    uv_timer_init(&node->loop, &node->stopper);
    uv_unref((uv_handle_t *)&node->stopper);
    uv_timer_init(&node->loop, &node->chores);
    node->chores.data = node;
    uv_timer_start(&node->chores, on_chores, 0, CHORES_INTERVAL_MS);
}

static void choose_name(struct node *node, uint16_t port)
{
    char host[PROBE_HOST_NAME_SIZE];
    probe_host_name(host);
    if (node->settings->name)
        text_copy(node->name, sizeof node->name, node->settings->name);
    else if (port == ROOM_DEFAULT_PORT)
        text_copy(node->name, sizeof node->name, host);
    else
        text_format(node->name, sizeof node->name, "%.57s:%u", host, port);
    text_make_printable(node->name);
}

static int open_room(struct node *node, struct err *err)
{
    const struct settings *settings = node->settings;
    struct room_options options = {
        .identity = &node->identity,
        .state_folder = node->folders->state,
        .join_code = settings->join_code,
        .key_file = settings->key_file,
        .interface = settings->interface,
        .peers = &settings->peers,
        .port = settings->port,
        .is_private = settings->is_private,
    };
    struct room_callbacks callbacks = {
        .context = node,
        .read_vitals = read_vitals,
        .member_changed = on_member_changed,
        .key_changed = on_key_changed,
        .accepted = on_accepted,
    };
    node->room = room_open(&node->loop, &options, &callbacks, err);
    if (!node->room)
        return -1;
    struct room_status status;
    char address[ADDRESS_TEXT_SIZE];
    room_read_status(node->room, &status);
    choose_name(node, status.address.port);
    address_to_text(&status.address, address);
    log_info("mesh %s starts as %s at %s", MESH_VERSION, node->name, address);
    return 0;
}

static int open_work(struct node *node, struct err *err)
{
    struct work_options options = {
        .identity = &node->identity,
        .interface = node->settings->interface,
        .key_file = node->settings->key_file,
        .name = node->name,
        .local_folder = node->folders->local,
        .cpus = node->cpus,
        .slots = node->settings->slots,
    };
    node->work = work_open(&node->loop, &options, err);
    if (!node->work)
        return -1;
    work_set_room(node->work, node->room);
    return 0;
}

struct node *node_open(const struct settings *settings, const struct folders *folders, int lock_fd,
                       struct err *err)
{
    if (process_prepare_for_node(err))
        return NULL;
    struct node *node = mem_new(sizeof *node);
    int code = uv_loop_init(&node->loop);
    if (code) {
        err_set(err, "cannot start the event loop: %s", uv_strerror(code));
        free(node);
        return NULL;
    }
    node->settings = settings;
    node->folders = folders;
    node->lock_fd = lock_fd;
    node->cpus = probe_cpus();
    identity_generate(&node->identity);
    open_handles(node);
    lock_remove_leftovers(folders);
    if (!open_room(node, err) && !open_work(node, err))
        node->server = control_server_open(&node->loop, folders, on_request, node, err);
    if (node->server)
        return node;
    stop(node);
    node_run(node);
    return NULL;
}

void node_run(struct node *node)
{
    uv_run(&node->loop, UV_RUN_DEFAULT);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        uv_close((uv_handle_t *)&node->signals[i], NULL);
    uv_close((uv_handle_t *)&node->chores, NULL);
    uv_close((uv_handle_t *)&node->stopper, NULL);
    uv_run(&node->loop, UV_RUN_NOWAIT);
    if (uv_loop_close(&node->loop))
        log_info("stopped with connections still open");
    compress_release();
    sodium_memzero(&node->identity, sizeof node->identity);
    free(node);
}
