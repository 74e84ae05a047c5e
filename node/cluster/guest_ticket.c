#include <unistd.h>

#include "gossip/update.h"
#include "node/cluster/guest.h"
#include "node/control/client.h"
#include "node/io/send.h"
#include "node/proto/control.h"

#define RENEW_MS (5 * 60 * 1000)
#define ANSWER_WAIT_MS 10000
#define REFUSED_PAUSE_MS 2000

void guest_ticket_hang_up(struct guest *guest)
{
    channel_close(guest->service.channel);
    guest->service.channel = NULL;
}

static int take_ticket(struct guest *guest, const wire_value *answer, struct err *err)
{
    struct control_ticket_reply reply = WIRE_READ(control_ticket_reply, answer);
    struct ticket ticket;
    struct node_id id;
    struct address address;
    if (!ticket_read_label(&ticket, reply.label) || !span_to_bytes(reply.id, &id, sizeof id) ||
        !address_unpack(&address, reply.address) ||
        !span_to_bytes(reply.secret, ticket.secret, sizeof ticket.secret))
        return err_set(err, "the service's ticket cannot be read: it may run another release");
    address.scope = reply.scope;
    if (!guest->has_ticket || !node_id_equal(&id, &guest->service.id))
        guest_call_afresh(guest);
    guest->ticket = ticket;
    guest->has_ticket = true;
    guest->refusal[0] = '\0';
    struct span terms = WIRE_READ(control_ticket_terms, answer).terms;
    buf_free(&guest->service.terms);
    buf_append(&guest->service.terms, terms.data, terms.size);
    guest->service.id = id;
    guest->service.address = address;
    guest->service.ask_at = guest->cluster->now + RENEW_MS;
    sodium_memzero(&ticket, sizeof ticket);
    return 0;
}

/* The ticket that it holds would last a while yet, but the administrator has said no. */
static void give_up_ticket(struct guest *guest, const char *reason)
{
    text_copy(guest->refusal, sizeof guest->refusal, reason);
    text_make_printable(guest->refusal);
    randombytes_buf(guest->ticket.secret, sizeof guest->ticket.secret); /* zeros are guessable */
    guest->has_ticket = false;
    guest->ticket_state = TICKET_UNKNOWN;
    guest->service.ask_at = guest->cluster->now + REFUSED_PAUSE_MS;
    guest_ticket_hang_up(guest);
    guest_call_afresh(guest);
    guest_members_doubt(guest, guest->cluster->now);
}

static void on_answer(void *context, const wire_value *answer, struct span bytes)
{
    (void)bytes;
    struct guest *guest = context;
    struct err err;
    guest->cluster->now = cluster_clock();
    if (wire_type(answer) == CONTROL_ERROR) {
        span_to_text(WIRE_READ(control_error, answer).reason, err.text, sizeof err.text);
        give_up_ticket(guest, err.text[0] ? err.text : "the service refused");
    } else if (wire_type(answer) == CONTROL_OK && take_ticket(guest, answer, &err)) {
        give_up_ticket(guest, err.text);
    }
}

static void on_closed(void *context, const char *why)
{
    (void)why;
    struct guest *guest = context;
    guest->service.channel = NULL;
    guest->service.ask_at = 0;
}

static void adopt(struct guest *guest, int socket_fd)
{
    static const struct channel_callbacks callbacks = {.received = on_answer, .closed = on_closed};
    guest->service.channel = channel_adopt(guest->cluster->timer.loop, socket_fd, LIMIT_FRAME);
    channel_listen(guest->service.channel, &callbacks, guest);
}

/* Waiting here means that the first wrapper to connect finds the lenders known. */
int guest_ticket_start(struct guest *guest, struct err *err)
{
    struct buf request = {0};
    struct wire_doc answer;
    int fd = control_connect_for_ticket(err);
    if (fd < 0)
        return -1;
    control_begin(&request, CONTROL_TICKET);
    int status =
        control_exchange(fd, buf_span(&request), &guest->service.first_answer, &answer, err);
    buf_free(&request);
    if (!status) {
        status = take_ticket(guest, &answer.root, err);
        wire_doc_free(&answer);
    }
    if (status)
        close(fd);
    else
        adopt(guest, fd);
    return status;
}

static void read_first_members(struct guest *guest)
{
    struct wire_doc answer;
    if (!wire_parse(&answer, buf_span(&guest->service.first_answer), NULL)) {
        guest->ticket_state = TICKET_GOOD;
        guest_members_read(guest, &answer.root, &guest->service.address);
        guest_members_doubt(guest, guest->cluster->now + ANSWER_WAIT_MS);
        wire_doc_free(&answer);
    }
    buf_free(&guest->service.first_answer);
}

void guest_ticket_tick(struct guest *guest)
{
    struct buf request = {0};
    struct err err;
    if (guest->service.first_answer.size)
        read_first_members(guest);
    if (guest->cluster->closed || guest->cluster->now < guest->service.ask_at)
        return;
    guest_ticket_hang_up(guest);
    int fd = control_connect_for_ticket(&err);
    if (fd < 0) {
        text_copy(guest->refusal, sizeof guest->refusal, err.text);
        return;
    }
    guest->service.ask_at = guest->cluster->now + ANSWER_WAIT_MS;
    adopt(guest, fd);
    control_begin(&request, CONTROL_TICKET);
    send_and_free(guest->service.channel, &request);
}
