/* Calls one member after another until one answers, and follows that one until it falls silent. */
#include "node/cluster/guest.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "gossip/update.h"
#include "node/io/handshake.h"
#include "node/proto/peer.h"
#include "node/io/send.h"

#define TICK_MS 1000
#define SILENCE_MS (3 * ROSTER_BEAT_MS)
/* Time to find another member, or for one that has restarted to hear of the rest again. */
#define DOUBT_MS 15000
/* Both double with each round that fails. */
#define PATIENCE_MS 1500
#define PAUSE_MS 500
#define MOST_DOUBLINGS 5
#define MOST_HOSTS_CALLED 16

static void hang_up(struct guest *guest)
{
    if (guest->channel)
        channel_close(guest->channel);
    if (guest->is_following)
        hosts_doubt(guest, guest->room->now + DOUBT_MS);
    guest->channel = NULL;
    guest->is_following = false;
}

static uint64_t backed_off(const struct guest *guest, uint64_t ms)
{
    return ms << MIN_OF(guest->failed_rounds, MOST_DOUBLINGS);
}

void guest_call_afresh(struct guest *guest)
{
    hang_up(guest);
    guest->untried.all.count = guest->failed_rounds = 0;
    guest->call_at = guest->room->now;
    room_wake_at(guest->room, guest->call_at);
}

static void note_failure(struct guest *guest, const char *why)
{
    char where[ADDRESS_TEXT_SIZE];
    uint64_t now = guest->room->now;
    address_to_text(&guest->called, where);
    text_format(guest->trouble, sizeof guest->trouble, "%s: %s", where, why);
    if (guest->is_following) {
        room_log(guest->room, "lost the member at %s", guest->trouble);
        guest->untried.all.count = 0;
    }
    hang_up(guest);
    if (!strcmp(why, SESSION_EXPIRED))
        guest->standing = STANDING_EXPIRED;
    else if (!strcmp(why, TLS_REFUSED) && guest->standing != STANDING_EXPIRED)
        guest->standing = STANDING_REFUSED;
    guest->call_at = now;
    if (!guest->untried.all.count) {
        guest->call_at += backed_off(guest, PAUSE_MS);
        guest->failed_rounds++;
        if (guest->standing >= STANDING_REFUSED) {
            hosts_doubt(guest, now);
            guest->patron.ask_at = now; /* the mesh may have a new key */
        }
    }
    room_wake_at(guest->room, now);
}

static void on_closed(void *context, const char *why)
{
    struct guest *guest = context;
    guest->room->now = room_clock();
    guest->channel = NULL;
    note_failure(guest, why);
}

static void on_roster(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct guest *guest = context;
    struct err err;
    if (wire_type(message) != PEER_ROSTER)
        return;
    bool needs_saving =
        !guest->is_following || wire_bool(message, "had_door") > room_has_had_door(guest->room);
    guest->room->now = room_clock();
    guest->call_at = guest->room->now + SILENCE_MS;
    guest->is_following = true;
    guest->standing = STANDING_GOOD;
    guest->failed_rounds = 0;
    guest->trouble[0] = '\0';
    hosts_read(guest, message, &guest->called);
    if (needs_saving && !guest->via_service && !guest->room->closed && guest_save(guest, &err))
        room_log(guest->room, "cannot store where the members are: %s", err.text);
}

static void add_untried(struct guest *guest, const struct address *address)
{
    for (size_t i = 0; i < guest->untried.all.count; i++)
        if (address_equal(&guest->untried.all.items[i], address))
            return;
    VEC_PUSH(guest->untried.all, *address);
}

/* A code cannot say on which of this PC's links a link-local address is. */
static void add_contact(struct guest *guest, struct address contact)
{
    struct links links = {0};
    if (!address_needs_scope(&contact) || contact.scope) {
        add_untried(guest, &contact);
        return;
    }
    links_scan(&links, guest->interface[0] ? guest->interface : NULL);
    for (size_t i = 0; i < links.all.count; i++) {
        contact.scope = links.all.items[i].index;
        if (link_is_lan(&links.all.items[i]))
            VEC_PUSH(guest->untried.all, contact);
    }
    free(links.all.items);
}

/* The service's node comes first. Then members, from a random one, so that guests spread out. */
static void plan_round(struct guest *guest)
{
    size_t count = guest->hosts.count, first = count ? randombytes_uniform((uint32_t)count) : 0;
    for (size_t i = guest->contacts.all.count; i-- > 0;)
        add_contact(guest, guest->contacts.all.items[i]);
    for (size_t i = 0, taken = 0; i < count && taken < MOST_HOSTS_CALLED; i++) {
        const struct member *member = &guest->hosts.items[(first + i) % count].member;
        if (member->state != MEMBER_LEFT && !room_is_this_pc(guest->room, member)) {
            add_untried(guest, &member->address);
            taken++;
        }
    }
    if (guest->via_service)
        VEC_PUSH(guest->untried.all, guest->patron.address);
}

static void call_next(struct guest *guest)
{
    static const struct channel_callbacks callbacks = {.received = on_roster, .closed = on_closed};
    struct room *room = guest->room;
    struct vitals own = {0};
    room->callbacks.read_vitals(room->callbacks.context, &own);
    if (!guest->untried.all.count)
        plan_round(guest);
    guest->call_at = room->now + backed_off(guest, PATIENCE_MS);
    if (room->closed || !guest->untried.all.count)
        return;
    struct channel_credentials credentials = {
        .identity = guest->identity,
        .name = own.name,
        .interface = guest->interface[0] ? guest->interface : NULL,
        .ticket = &guest->ticket,
    };
    guest->called = guest->untried.all.items[--guest->untried.all.count];
    guest->channel = channel_connect(room->timer.loop, &guest->called, &credentials);
    channel_listen(guest->channel, &callbacks, guest);
    send_brief(guest->channel, PEER_ROSTER, NULL, 0);
}

uint64_t guest_tick(struct room *room)
{
    struct guest *guest = room->guest;
    if (guest->ticket_is_new) {
        guest->ticket_is_new = false;
        room->callbacks.key_changed(room->callbacks.context);
    }
    if (!room->closed && guest->via_service)
        patron_tick(guest);
    if (!room->closed && guest->channel && room->now >= guest->call_at)
        note_failure(guest, "it does not answer");
    if (!room->closed && guest->has_ticket && room->now >= guest->call_at)
        call_next(guest);
    hosts_tick(guest);
    return guest->has_ticket ? MIN_OF(guest->call_at, room->now + TICK_MS) : room->now + TICK_MS;
}

void guest_close(struct guest *guest)
{
    hang_up(guest);
    patron_hang_up(guest);
}

void guest_free(struct guest *guest)
{
    if (!guest)
        return;
    buf_free(&guest->patron.first_answer);
    free(guest->hosts.items);
    free(guest->contacts.all.items);
    free(guest->untried.all.items);
    sodium_memzero(guest, sizeof *guest);
    free(guest);
}

static void write_advice(const struct guest *guest, char *out, size_t capacity)
{
    bool has_expired = guest->standing == STANDING_EXPIRED ||
                       !ticket_seconds_left(&guest->ticket, (uint64_t)time(NULL));
    if (guest->is_following)
        return;
    if (guest->refusal[0])
        text_format(out, capacity, "no ticket to borrow with: %s", guest->refusal);
    else if (has_expired && guest->via_service)
        text_copy(out, capacity, "members take the service's ticket for expired: check the clocks");
    else if (has_expired)
        guest_explain_expiry(&guest->ticket, out, capacity);
    else if (guest->standing == STANDING_REFUSED && !guest->via_service)
        text_copy(out, capacity,
                  "the guest ticket is refused: the mesh has another key now. Get a new code from "
                  "`mesh invite --guest` on a member, then run `mesh down` and `mesh up CODE`");
    else if (guest->trouble[0])
        text_format(out, capacity,
                    "no member answers (%s). A guest must be able to reach a member's TCP port",
                    guest->trouble);
    else if (guest->standing != STANDING_GOOD && !guest->via_service)
        text_copy(out, capacity, "calling a member");
}

void guest_read_status(const struct guest *guest, struct room_status *out)
{
    *out = (struct room_status){.is_guest = true, .joined = guest->standing == STANDING_GOOD};
    write_advice(guest, out->advice, sizeof out->advice);
}

const struct ticket *room_ticket(const struct room *room)
{
    return room->guest ? &room->guest->ticket : NULL;
}

bool room_is_this_pc(const struct room *room, const struct member *member)
{
    return room->guest && room->guest->via_service &&
           node_id_equal(&member->id, &room->guest->patron.id);
}
