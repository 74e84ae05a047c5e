/* What a node answers on its own socket and on the service's. */
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "node/daemon/state.h"
#include "node/proto/control.h"
#include "node/stats/stats_client.h"

static void answer_status(struct node *node, struct channel *channel)
{
    struct room_status room;
    struct work_status work;
    room_read_status(node->room, &room);
    node_read_work(node, &work);
    struct report report = {
        .self = {.id = node->identity.id, .address = room.address, .state = MEMBER_ALIVE},
        .joined = room.joined,
        .calls_from_others = room.calls_from_others,
        .pid = (uint32_t)getpid(),
        .door_seconds = room.door_seconds,
        .lent = work.lent,
        .borrowed = work.borrowed,
    };
    node_read_vitals(node, &report.self.vitals);
    steward_fill_report(node->steward, &report);
    text_copy(report.priority_note, sizeof report.priority_note, work.priority_note);
    text_copy(report.shunned, sizeof report.shunned, work.shunned);
    report.rebuild_count = (uint32_t)work_list_suspects(node->work, &report.rebuild);
    if (node->settings->interface)
        text_copy(report.interface, sizeof report.interface, node->settings->interface);
    text_copy(report.advice, sizeof report.advice, room.advice);
    text_copy(report.not_lending, sizeof report.not_lending, work.not_lending);
    for (size_t i = 0; i < room_member_count(node->room); i++)
        VEC_PUSH(report.peers, *room_member_at(node->room, i));
    for (size_t i = 0; i < report.peers.count; i++)
        report.peers.items[i].trust = work_trust_of(node->work, &report.peers.items[i]);
    explorer_fill_report(node->explorer, &report);
    if (room.is_merely_alone && report_live_peers(&report))
        report.advice[0] = '\0';

    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
    report_write(&report, &out);
    control_reply(channel, &reply);
    report_free(&report);
}

static void answer_inquiry(struct node *node, const struct control_request *request)
{
    struct room_status room;
    room_read_status(node->room, &room);
    struct report nodes = {.self = {.id = node->identity.id, .address = room.address}};
    text_copy(nodes.self.vitals.name, sizeof nodes.self.vitals.name, node->name);
    for (size_t i = 0; i < room_member_count(node->room); i++)
        VEC_PUSH(nodes.peers, *room_member_at(node->room, i));
    explorer_fill_report(node->explorer, &nodes);
    inquirer_ask(work_inquirer(node->work), request->channel, request->message, &nodes);
    report_free(&nodes);
}

static void answer_ok(struct channel *channel)
{
    struct buf reply = {0};
    wire_begin_message(&reply, CONTROL_OK);
    control_reply(channel, &reply);
}

static void answer_result(struct channel *channel, int status, const struct err *err)
{
    if (status)
        control_refuse(channel, err->text);
    else
        answer_ok(channel);
}

static int refuse_guest(struct node *node, const char *action, struct err *err)
{
    struct room_status room;
    room_read_status(node->room, &room);
    return room.is_guest ? err_set(err, "a guest cannot %s; ask a member of the mesh", action) : 0;
}

static int make_code(struct node *node, const wire_value *message, struct buf *code,
                     struct err *err)
{
    char name[LIMIT_NAME];
    if (refuse_guest(node, "invite", err))
        return -1;
    if (!wire_bool(message, "guest"))
        return room_invite(node->room, code, err);
    if (!wire_text(message, "name", name, sizeof name))
        return err_set(err, "a guest's name is up to %d bytes", LIMIT_NAME - 1);
    text_make_printable(name);
    return room_invite_guest(node->room, name, wire_u32(message, "seconds"), code, err);
}

static void answer_invite(struct node *node, const struct control_request *request)
{
    struct buf code = {0}, reply = {0};
    struct err err;
    if (make_code(node, request->message, &code, &err)) {
        control_refuse(request->channel, err.text);
    } else {
        struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
        wire_put_bytes(&out, "code", buf_span(&code));
        wire_put_bool(&out, "guest", wire_bool(request->message, "guest"));
        control_reply(request->channel, &reply);
    }
    buf_free(&code);
}

static int set_door(struct node *node, const wire_value *message, struct err *err)
{
    if (refuse_guest(node, "work the door", err))
        return -1;
    return room_set_door(node->room, wire_bool(message, "open"), err);
}

static int choose_policy(struct node *node, const struct control_request *request, struct err *err)
{
    char name[LIMIT_NAME];
    enum lending_policy policy;
    wire_text(request->message, "policy", name, sizeof name);
    if (settings_parse_policy(name, &policy, err))
        return -1;
    return steward_choose_policy(node->steward, request->uid, policy, err);
}

static void answer_cache(struct node *node, const struct control_request *request)
{
    struct exchange *exchange = work_exchange(node->work);
    struct vault_counts counts = exchange_counts(exchange);
    if (wire_bool(request->message, "recount"))
        vault_recount(exchange_vault(exchange));
    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
    wire_put_text(&out, "folder", node->dirs->local);
    wire_put_uint(&out, "cap", vault_cap(exchange_vault(exchange)));
    wire_put_uint(&out, "here", counts.hits_here);
    wire_put_uint(&out, "peers", counts.hits_on_peers);
    wire_put_uint(&out, "misses", counts.misses);
    control_reply(request->channel, &reply);
}

static void answer_explore(struct node *node, const struct control_request *request)
{
    if (node->service)
        control_refuse(request->channel, "the system node builds nothing, so it does not explore");
    else if (wire_type(request->message) == CONTROL_EXPLORE && !room_key(node->room) &&
             !room_ticket(node->room))
        control_refuse(request->channel, "this PC is in no mesh yet; see `mesh status`");
    else
        explorer_answer(node->explorer, request);
}

static void answer_down(struct node *node, const struct control_request *request)
{
    /* This copy is left for the kernel to close, which tells the caller that the node is gone. */
    fcntl(request->socket_fd, F_DUPFD_CLOEXEC, 0);
    answer_ok(request->channel);
    log_info("stopping: mesh down");
    node_stop(node);
}

void node_answer(void *context, const struct control_request *request)
{
    struct node *node = context;
    struct channel *channel = request->channel;
    const wire_value *message = request->message;
    struct err err;
    /* A tray that only watches must not keep a guest's node up. */
    if (wire_type(message) != CONTROL_STATUS && wire_type(message) != CONTROL_ACTIVITY)
        node->last_used = uv_now(&node->loop);
    switch (wire_type(message)) {
    case CONTROL_RUN:
        work_submit(node->work, channel, request->pid, message);
        break;
    case CONTROL_LOOK_AHEAD:
        work_look_ahead(node->work, channel, message);
        break;
    case CONTROL_STATUS:
        answer_status(node, channel);
        break;
    case CONTROL_STATS:
    case CONTROL_TOP:
        answer_inquiry(node, request);
        break;
    case CONTROL_HISTORY:
        history_adopt(work_history(node->work), wire_bytes(message, "entries"));
        answer_ok(channel);
        break;
    case CONTROL_INVITE:
        answer_invite(node, request);
        break;
    case CONTROL_REKEY:
        work_rekey(node->work, channel, message);
        break;
    case CONTROL_DOOR:
        answer_result(channel, set_door(node, message, &err), &err);
        break;
    case CONTROL_PAUSE:
        answer_result(
            channel, steward_pause(node->steward, request->uid, wire_u32(message, "seconds"), &err),
            &err);
        break;
    case CONTROL_RESUME:
        answer_result(channel, steward_resume(node->steward, request->uid, &err), &err);
        break;
    case CONTROL_POLICY:
        answer_result(channel, choose_policy(node, request, &err), &err);
        break;
    case CONTROL_ACTIVITY:
        steward_note_activity(node->steward, request->uid, wire_bool(message, "present"));
        answer_ok(channel);
        break;
    case CONTROL_TRUST:
        work_reload_trust(node->work);
        answer_ok(channel);
        break;
    case CONTROL_CACHE:
        answer_cache(node, request);
        break;
    case CONTROL_EXPLORE:
    case CONTROL_EXPLORED:
    case CONTROL_RELEASE:
        answer_explore(node, request);
        break;
    case CONTROL_DOWN:
        answer_down(node, request);
        break;
    default:
        control_refuse(channel,
                       "the running node is too old for this: run `mesh down`, then `mesh up`");
    }
}
