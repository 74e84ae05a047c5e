#include "node/daemon/remote_registry.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "gossip/update.h"
#include "node/proto/control.h"
#include "node/explore/protocol.h"
#include "node/explore/tunnel.h"
#include "node/io/send.h"

struct outpost {
    struct explorer *explorer;
    struct channel *escort; /* NULL once it has failed, and is only listed */
    struct tether *tether;
    struct mesh_key key;
    char engine[LIMIT_NAME], host[LIMIT_HOST], job[LIMIT_NAME], detail[LIMIT_REASON];
    struct member member;
    bool is_up, is_leaving, has_failed;
};

struct explorer {
    uv_timer_t timer;
    struct work *work;
    const char *interface;
    VEC(struct outpost *) outposts;
    uint32_t last_number;
};

static void set_state(struct outpost *outpost, enum member_state state)
{
    outpost->member.state = state;
    work_member_changed(outpost->explorer->work, &outpost->member);
}

static void cut_tether(struct outpost *outpost)
{
    if (outpost->is_up) {
        log_info("%s (explored) left", outpost->member.vitals.name);
        outpost->is_up = false;
        set_state(outpost, MEMBER_LEFT);
    }
    tether_free(outpost->tether);
    outpost->tether = NULL;
    sodium_memzero(&outpost->key, sizeof outpost->key);
}

static void forget(struct outpost *outpost)
{
    struct explorer *explorer = outpost->explorer;
    size_t kept = 0;
    for (size_t i = 0; i < explorer->outposts.count; i++)
        if (explorer->outposts.items[i] != outpost)
            explorer->outposts.items[kept++] = explorer->outposts.items[i];
    explorer->outposts.count = kept;
    free(outpost);
}

/* It stays listed until its escort has cleaned up and hung up. */
static void dismiss(struct outpost *outpost)
{
    cut_tether(outpost);
    outpost->is_leaving = true;
    send_brief(outpost->escort, TETHER_LEAVE, NULL, 0);
}

static void read_text(const wire_value *message, const char *key, char *out, size_t capacity)
{
    wire_text(message, key, out, capacity);
    text_make_printable(out);
}

static void take_vitals(struct outpost *outpost, const wire_value *message)
{
    struct member *member = &outpost->member;
    struct record record;
    if (!record_read(&record, wire_get(message, "self")))
        return;
    member->vitals = record.member.vitals;
    if (outpost->job[0])
        text_format(member->vitals.name, sizeof member->vitals.name, "%.40s/%s",
                    record.member.vitals.name, outpost->job);
    read_text(message, "not_lending", outpost->detail, sizeof outpost->detail);
    if (!outpost->is_up) {
        member->id = record.member.id;
        outpost->is_up = true;
        log_info("%s (explored) joined", member->vitals.name);
    }
    set_state(outpost, MEMBER_ALIVE);
    send_brief(outpost->escort, TETHER_BEAT, NULL, 0);
}

static void on_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct outpost *outpost = context;
    if (wire_type(message) == CONTROL_EXPLORE_NOTE) {
        read_text(message, "job", outpost->job, sizeof outpost->job);
        read_text(message, "detail", outpost->detail, sizeof outpost->detail);
        if ((outpost->has_failed = wire_bool(message, "failed"))) {
            log_info("explore %s %s%s: %s", outpost->engine, outpost->host, outpost->job,
                     outpost->detail);
            cut_tether(outpost);
        }
    } else if (outpost->tether && wire_type(message) == TETHER_VITALS) {
        take_vitals(outpost, message);
    } else if (outpost->tether) {
        tether_receive(outpost->tether, message);
    }
}

static void on_escort_gone(void *context, const char *why)
{
    (void)why;
    struct outpost *outpost = context;
    outpost->escort = NULL;
    outpost->is_leaving = false;
    cut_tether(outpost);
    if (!outpost->has_failed)
        forget(outpost);
}

static void on_tick(uv_timer_t *timer)
{
    struct explorer *explorer = timer->data;
    for (size_t i = 0; i < explorer->outposts.count; i++) {
        struct outpost *outpost = explorer->outposts.items[i];
        if (outpost->is_up && outpost->member.state == MEMBER_ALIVE &&
            uv_now(timer->loop) - channel_last_heard(outpost->escort) > TETHER_DOUBT_MS)
            set_state(outpost, MEMBER_DEAD);
    }
    if (!explorer->outposts.count)
        uv_timer_stop(timer);
}

static int dial(void *context, const struct address *to, const struct mesh_key **key,
                struct err *err)
{
    struct explorer *explorer = context;
    for (size_t i = 0; i < explorer->outposts.count; i++) {
        struct outpost *outpost = explorer->outposts.items[i];
        if (outpost->is_up && address_equal(&outpost->member.address, to)) {
            *key = &outpost->key;
            return tether_dial(outpost->tether, err);
        }
    }
    return err_set(err, "the explored node has gone");
}

/* Requests */

/* Says whether the host is explored already. An earlier failure there is forgotten. */
static bool has_host(struct explorer *explorer, const char *host)
{
    for (size_t i = explorer->outposts.count; host[0] && i--;) {
        struct outpost *outpost = explorer->outposts.items[i];
        if (strcmp(outpost->host, host) != 0)
            continue;
        if (outpost->tether)
            return true;
        if (!outpost->escort)
            forget(outpost);
    }
    return false;
}

static void add_outpost(struct explorer *explorer, const struct control_request *request)
{
    static const struct channel_callbacks callbacks = {.received = on_message,
                                                       .closed = on_escort_gone};
    struct outpost *outpost = mem_new(sizeof *outpost);
    outpost->explorer = explorer;
    outpost->escort = request->channel;
    outpost->tether = tether_new(explorer->timer.loop, request->channel, NULL, NULL);
    outpost->member.address = address_of_tunnel(++explorer->last_number);
    read_text(request->message, "engine", outpost->engine, sizeof outpost->engine);
    read_text(request->message, "host", outpost->host, sizeof outpost->host);
    mesh_key_generate(&outpost->key);
    VEC_PUSH(explorer->outposts, outpost);
    channel_listen(request->channel, &callbacks, outpost);
    uv_timer_start(&explorer->timer, on_tick, TETHER_BEAT_MS, TETHER_BEAT_MS);

    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
    wire_put_bytes(&out, "key", span_of(&outpost->key, sizeof outpost->key));
    wire_put_text(&out, "interface", explorer->interface ? explorer->interface : "");
    send_and_free(request->channel, &reply);
}

static void answer_explore(struct explorer *explorer, const struct control_request *request)
{
    char host[LIMIT_HOST];
    read_text(request->message, "host", host, sizeof host);
    if (has_host(explorer, host)) {
        struct buf reply = {0};
        wire_begin_message(&reply, CONTROL_OK);
        control_reply(request->channel, &reply);
    } else if (explorer->outposts.count >= LIMIT_OUTPOSTS) {
        control_refuse(request->channel, "too many nodes are explored; see `mesh explore`");
    } else {
        add_outpost(explorer, request);
    }
}

static const char *state_name(const struct outpost *outpost)
{
    if (outpost->is_leaving)
        return "leaving";
    if (outpost->has_failed)
        return "failed";
    if (outpost->is_up)
        return outpost->member.state == MEMBER_ALIVE ? "up" : "silent";
    return outpost->job[0] ? "pending" : "starting";
}

static void answer_list(const struct explorer *explorer, struct channel *channel)
{
    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
    struct wire_out list = wire_put_array(&out, "explored");
    for (size_t i = 0; i < explorer->outposts.count; i++) {
        const struct outpost *outpost = explorer->outposts.items[i];
        const struct vitals *vitals = &outpost->member.vitals;
        struct wire_out row = wire_put_map(&list, NULL);
        wire_put_text(&row, "engine", outpost->engine);
        wire_put_text(&row, "target", outpost->host[0] ? outpost->host : outpost->job);
        wire_put_text(&row, "state", state_name(outpost));
        wire_put_text(&row, "name", vitals->name);
        wire_put_uint(&row, "slots", outpost->is_up ? vitals->slots : 0);
        wire_put_uint(&row, "free_mb", outpost->is_up ? vitals->free_mb : 0);
        wire_put_text(&row, "detail", outpost->detail);
    }
    control_reply(channel, &reply);
}

static void release(struct explorer *explorer, const wire_value *message)
{
    struct strings names = {0};
    wire_strings(message, "targets", &names, LIMIT_OUTPOSTS);
    for (size_t i = explorer->outposts.count; i--;) {
        struct outpost *outpost = explorer->outposts.items[i];
        if (names.count && !strings_contain(&names, outpost->engine) &&
            !strings_contain(&names, outpost->host[0] ? outpost->host : outpost->job))
            continue;
        if (outpost->escort)
            dismiss(outpost);
        else
            forget(outpost);
    }
    strings_free(&names);
}

void explorer_answer(struct explorer *explorer, const struct control_request *request)
{
    if (wire_type(request->message) == CONTROL_EXPLORE) {
        answer_explore(explorer, request);
        return;
    }
    if (wire_type(request->message) == CONTROL_RELEASE)
        release(explorer, request->message);
    answer_list(explorer, request->channel);
}

void explorer_fill_report(const struct explorer *explorer, struct report *report)
{
    for (size_t i = 0; i < explorer->outposts.count; i++)
        if (explorer->outposts.items[i]->is_up)
            VEC_PUSH(report->peers, explorer->outposts.items[i]->member);
}

struct explorer *explorer_open(uv_loop_t *loop, struct work *work, const char *interface)
{
    struct explorer *explorer = mem_new(sizeof *explorer);
    uv_timer_init(loop, &explorer->timer);
    explorer->timer.data = explorer;
    explorer->work = work;
    explorer->interface = interface;
    work_set_tunnels(work, dial, explorer);
    return explorer;
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void explorer_close(struct explorer *explorer)
{
    while (explorer->outposts.count) {
        struct outpost *outpost = explorer->outposts.items[explorer->outposts.count - 1];
        cut_tether(outpost);
        if (outpost->escort)
            channel_close(outpost->escort);
        forget(outpost);
    }
    work_set_tunnels(explorer->work, NULL, NULL);
    free(explorer->outposts.items);
    uv_close((uv_handle_t *)&explorer->timer, on_closed);
}
