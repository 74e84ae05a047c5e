#include "node/stats/stats_client.h"

#include <stdlib.h>

#include "node/proto/control.h"
#include "node/control/server.h"
#include "node/stats/protocol.h"

#define LONGEST_WAIT_MS 2000
#define LINGER_MS 3000
/* A connection that is silent for this long although it is asked is made afresh. */
#define SILENCE_MS 8000

struct contact {
    struct inquirer *inquirer;
    struct node_id id;
    struct channel *channel;
    uint64_t asked_at;
};

struct respondent {
    struct member member;
    bool is_self, is_awaited;
    struct buf answer;
    char *reason; /* why there is none */
};

struct inquiry {
    struct inquirer *inquirer;
    uv_timer_t deadline;
    struct channel *caller;
    uint64_t id;
    VEC(struct respondent) respondents;
    size_t awaited;
};

struct inquirer {
    uv_loop_t *loop;
    const struct channel_credentials *credentials;
    struct informant *informant;
    VEC(struct contact *) contacts;
    VEC(struct inquiry *) inquiries;
    uint64_t last_id;
};

struct inquirer *inquirer_open(uv_loop_t *loop, const struct channel_credentials *credentials,
                               struct informant *informant)
{
    struct inquirer *inquirer = mem_new(sizeof *inquirer);
    *inquirer = (struct inquirer){.loop = loop, .credentials = credentials, .informant = informant};
    return inquirer;
}

static void on_deadline_closed(uv_handle_t *deadline)
{
    free(deadline->data);
}

static void conclude(struct inquiry *inquiry)
{
    struct inquirer *inquirer = inquiry->inquirer;
    struct buf reply = {0};
    struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
    struct wire_out nodes = wire_put_array(&out, "nodes");
    for (size_t i = 0; i < inquiry->respondents.count; i++) {
        struct respondent *respondent = &inquiry->respondents.items[i];
        struct wire_out node = wire_put_map(&nodes, NULL);
        report_write_member(wire_put_map(&node, "member"), &respondent->member);
        wire_put_bool(&node, "self", respondent->is_self);
        if (respondent->answer.size)
            wire_put_bytes(&node, "answer", buf_span(&respondent->answer));
        else
            wire_put_text(&node, "reason", respondent->reason ? respondent->reason : "no answer");
        buf_free(&respondent->answer);
        free(respondent->reason);
    }
    if (inquiry->caller)
        control_reply(inquiry->caller, &reply);
    else
        buf_free(&reply);
    free(inquiry->respondents.items);
    for (size_t i = inquirer->inquiries.count; i--;)
        if (inquirer->inquiries.items[i] == inquiry)
            VEC_SWAP_REMOVE(inquirer->inquiries, i);
    uv_close((uv_handle_t *)&inquiry->deadline, on_deadline_closed);
}

static void on_deadline(uv_timer_t *deadline)
{
    conclude(deadline->data);
}

static void on_caller_gone(void *context, const char *why)
{
    (void)why;
    struct inquiry *inquiry = context;
    inquiry->caller = NULL;
}

/* With an answer, or else the `reason` for none. */
static void settle(struct inquiry *inquiry, const struct node_id *id, struct span answer,
                   const char *reason)
{
    for (size_t i = 0; i < inquiry->respondents.count; i++) {
        struct respondent *respondent = &inquiry->respondents.items[i];
        if (!respondent->is_awaited || !node_id_equal(&respondent->member.id, id))
            continue;
        respondent->is_awaited = false;
        if (reason)
            respondent->reason = mem_copy_text(reason);
        else
            buf_append(&respondent->answer, answer.data, answer.size);
        if (!--inquiry->awaited)
            conclude(inquiry);
        return;
    }
}

static void drop(struct contact *contact, const char *why)
{
    struct inquirer *inquirer = contact->inquirer;
    for (size_t i = inquirer->contacts.count; i--;)
        if (inquirer->contacts.items[i] == contact)
            VEC_SWAP_REMOVE(inquirer->contacts, i);
    for (size_t i = inquirer->inquiries.count; i--;)
        settle(inquirer->inquiries.items[i], &contact->id, (struct span){0}, why);
    if (contact->channel)
        channel_close(contact->channel);
    free(contact);
}

/* Or a node that has restarted would be counted twice. */
static void on_opened(void *context)
{
    struct contact *contact = context;
    if (!node_id_equal(&channel_peer(contact->channel)->id, &contact->id))
        drop(contact, "another node has its address");
}

static void on_answer(void *context, const wire_value *message, struct span bytes)
{
    struct contact *contact = context;
    struct inquirer *inquirer = contact->inquirer;
    const char *flaw = bytes.size > LIMIT_INQUIRY_ANSWER ? "its answer is too large" : NULL;
    for (size_t i = inquirer->inquiries.count; wire_type(message) == INQUIRY_ANSWER && i--;)
        if (inquirer->inquiries.items[i]->id == wire_uint(message, "id"))
            settle(inquirer->inquiries.items[i], &contact->id, bytes, flaw);
}

static void on_closed(void *context, const char *why)
{
    struct contact *contact = context;
    contact->channel = NULL;
    drop(contact, why);
}

static struct contact *reach(struct inquirer *inquirer, const struct member *member)
{
    static const struct channel_callbacks callbacks = {
        .opened = on_opened, .received = on_answer, .closed = on_closed};
    for (size_t i = 0; i < inquirer->contacts.count; i++)
        if (node_id_equal(&inquirer->contacts.items[i]->id, &member->id))
            return inquirer->contacts.items[i];
    struct contact *contact = mem_new(sizeof *contact);
    *contact = (struct contact){.inquirer = inquirer, .id = member->id};
    contact->channel = channel_connect(inquirer->loop, &member->address, inquirer->credentials);
    channel_listen(contact->channel, &callbacks, contact);
    VEC_PUSH(inquirer->contacts, contact);
    return contact;
}

static void ask_self(struct inquiry *inquiry, const struct member *self, struct span question)
{
    struct respondent respondent = {.member = *self, .is_self = true};
    struct wire_doc doc;
    if (wire_parse(&doc, question, NULL))
        return;
    if (informant_answer_own(inquiry->inquirer->informant, &doc.root, &respondent.answer))
        VEC_PUSH(inquiry->respondents, respondent);
    else
        buf_free(&respondent.answer);
    wire_doc_free(&doc);
}

static void ask_peer(struct inquiry *inquiry, const struct member *member, struct span question)
{
    struct respondent respondent = {.member = *member, .is_awaited = report_counts_on(member)};
    if (respondent.is_awaited) {
        struct contact *contact = reach(inquiry->inquirer, member);
        contact->asked_at = uv_now(inquiry->inquirer->loop);
        channel_send(contact->channel, question);
        inquiry->awaited++;
    } else {
        respondent.reason =
            mem_copy_text(member->state == MEMBER_LEFT ? "it has left" : "it is down");
    }
    VEC_PUSH(inquiry->respondents, respondent);
}

void inquirer_ask(struct inquirer *inquirer, struct channel *caller, const wire_value *request,
                  const struct report *nodes)
{
    if (inquirer->inquiries.count >= LIMIT_INQUIRIES) {
        control_refuse(caller, "too many are asking this node at once; try again");
        return;
    }
    struct inquiry *inquiry = mem_new(sizeof *inquiry);
    *inquiry = (struct inquiry){.inquirer = inquirer, .caller = caller, .id = ++inquirer->last_id};
    VEC_PUSH(inquirer->inquiries, inquiry);
    static const struct channel_callbacks callbacks = {.closed = on_caller_gone};
    channel_listen(caller, &callbacks, inquiry);

    struct buf question = {0};
    struct wire_out out = wire_begin_message(
        &question, wire_type(request) == CONTROL_TOP ? INQUIRY_TOP : INQUIRY_STATS);
    wire_put_uint(&out, "id", inquiry->id);
    wire_put_uint(&out, "seconds", wire_u32(request, "seconds"));
    ask_self(inquiry, &nodes->self, buf_span(&question));
    for (size_t i = 0; i < nodes->peers.count; i++)
        ask_peer(inquiry, &nodes->peers.items[i], buf_span(&question));
    buf_free(&question);

    uint32_t wait_ms = wire_u32(request, "wait_ms");
    if (!wait_ms || wait_ms > LONGEST_WAIT_MS)
        wait_ms = LONGEST_WAIT_MS;
    uv_timer_init(inquirer->loop, &inquiry->deadline);
    inquiry->deadline.data = inquiry;
    uv_timer_start(&inquiry->deadline, on_deadline, inquiry->awaited ? wait_ms : 0, 0);
}

void inquirer_tick(struct inquirer *inquirer)
{
    uint64_t now = uv_now(inquirer->loop);
    for (size_t i = inquirer->contacts.count; i--;) {
        struct contact *contact = inquirer->contacts.items[i];
        if (now - contact->asked_at > LINGER_MS ||
            now - channel_last_heard(contact->channel) > SILENCE_MS)
            drop(contact, "no answer");
    }
}

void inquirer_disconnect(struct inquirer *inquirer)
{
    for (size_t i = inquirer->contacts.count; i--;)
        drop(inquirer->contacts.items[i], "the connection was ended");
}

void inquirer_close(struct inquirer *inquirer)
{
    for (size_t i = inquirer->inquiries.count; i--;)
        conclude(inquirer->inquiries.items[i]);
    inquirer_disconnect(inquirer);
    free(inquirer->contacts.items);
    free(inquirer->inquiries.items);
    free(inquirer);
}
