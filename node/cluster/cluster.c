/* Ties gossip, the door and the sockets to the loop. All callbacks are made from the timer or from
 * a socket, and any of them may close the room. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "gossip/update.h"
#include "node/cluster/guest.h"

#define DOOR_SECONDS (15 * 60)
#define VITALS_PERIOD_MS 1000
#define CONTACTS_SAVE_PAUSE_MS 30000

/* This clock runs on while the PC sleeps, so a door does not outlast its time. */
uint64_t room_clock(void)
{
    return (uint64_t)clock_read_ns(CLOCK_BOOTTIME) / 1000000;
}

bool allowance_take(struct allowance *allowance, uint64_t now, unsigned burst, unsigned every_ms)
{
    uint64_t spent_until = MAX_OF(allowance->spent_until, now) + every_ms;
    if (spent_until > now + (uint64_t)burst * every_ms)
        return false;
    allowance->spent_until = spent_until;
    return true;
}

void room_log(struct room *room, const char *format, ...)
{
    char text[LIMIT_REASON];
    va_list arguments;
    if (!allowance_take(&room->log_lines, room->now, 300, 1000))
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_info("%s", text);
}

static void on_timer(uv_timer_t *timer);

void room_wake_at(struct room *room, uint64_t when)
{
    if (room->closed || room->is_outpost || when >= room->timer_at)
        return;
    room->timer_at = when;
    uv_update_time(room->timer.loop);
    /* Never 0: older libuv would run the timer again without reading the sockets first. */
    uint64_t now = room_clock();
    uv_timer_start(&room->timer, on_timer, when > now ? when - now : 1, 0);
}

void room_enter(struct room *room, const struct membership *membership)
{
    room->membership = *membership;
    room->tag = knock_tag_of(&membership->key);
    room->joined = room->key_is_new = true;
    room->entered_at = room->now;
    room->save_at = room->now;
    room->saved_at = room->other_mesh.at = 0;
    sealer_set_key(&room->sealer, &membership->key, &room->id);
    door_follow(room);
    discovery_restart(room);
    room_wake_at(room, room->now);
}

void room_amend_charter(struct room *room)
{
    if (room->swim)
        swim_spread_charter(room->swim);
    room->save_at = room->now;
    room_wake_at(room, room->now);
}

static void send_sealed(struct room *room, const struct address *to, struct span message)
{
    struct buf datagram = {0};
    datagram_seal(&room->sealer, message, &datagram);
    sockets_send(&room->sockets, to, buf_span(&datagram));
    buf_free(&datagram);
}

static void note_member(struct room *room, const struct member *member, bool joined)
{
    char where[ADDRESS_TEXT_SIZE];
    if (joined || member->state >= MEMBER_DEAD) {
        address_to_text(&member->address, where);
        room_log(room, "%s (%s) %s", member->vitals.name, where,
                 joined                         ? "joined"
                 : member->state == MEMBER_LEFT ? "left"
                                                : "stopped answering");
    }
    if (joined && membership_add_contact(&room->membership, &member->address)) {
        uint64_t when = room->saved_at ? room->saved_at + CONTACTS_SAVE_PAUSE_MS : room->now;
        room->save_at = MIN_OF(room->save_at, when);
    }
    roster_member_changed(room, member);
    room->callbacks.member_changed(room->callbacks.context, member);
}

static void take_actions(struct room *room)
{
    struct swim_action action;
    while (!room->closed && swim_next_action(room->swim, &action)) {
        if (action.kind == SWIM_SEND) {
            send_sealed(room, &action.to, action.message);
        } else if (action.kind == SWIM_TRY_PORT) {
            port_trial_start(room, &action.member);
        } else if (action.kind == SWIM_CHARTER_CHANGED) {
            room->save_at = room->now;
            door_follow(room);
        } else {
            note_member(room, &action.member, action.kind == SWIM_MEMBER_JOINED);
        }
    }
    uint64_t due = swim_wake_at(room->swim);
    room_wake_at(room, MIN_OF(due, room->save_at));
}

static void save(struct room *room)
{
    struct err err;
    if (membership_save(&room->membership, room->state_dir, &err))
        room_log(room, "the membership will not outlast this run: %s", err.text);
    room->save_at = ROOM_NEVER;
    room->saved_at = room->membership.contact_count ? room->now : 0;
}

static void start_gossip(struct room *room)
{
    struct swim *old = room->swim;
    uint64_t seed;
    randombytes_buf(&seed, sizeof seed);
    room->key_is_new = false;
    roster_drop_followers(room, false);
    room->swim = swim_new(&room->id, &room->vitals, &room->membership.charter, room->now, seed);
    for (size_t i = 0; old && !room->closed && i < swim_member_count(old); i++) {
        struct member member = *swim_member_at(old, i);
        member.state = MEMBER_LEFT;
        room->callbacks.member_changed(room->callbacks.context, &member);
    }
    swim_free(old);
    if (!room->closed)
        room->callbacks.key_changed(room->callbacks.context);
}

static void read_vitals(struct room *room)
{
    struct vitals before = room->vitals;
    room->vitals_at = room->now + VITALS_PERIOD_MS;
    room->vitals = (struct vitals){0};
    room->callbacks.read_vitals(room->callbacks.context, &room->vitals);
    if (room->swim)
        swim_set_vitals(room->swim, &room->vitals);
    roster_beat(room, vitals_urgency(&before, &room->vitals) != URGENCY_NONE);
}

static void on_timer(uv_timer_t *timer)
{
    struct room *room = timer->data;
    room->now = room_clock();
    room->timer_at = ROOM_NEVER;
    if (room->guest) {
        room_wake_at(room, guest_tick(room));
        return;
    }
    if (room->now >= room->vitals_at)
        read_vitals(room);
    if (!room->closed && !room->joined && room->now >= room->door.found_at)
        knock_found_mesh(room);
    if (!room->closed && room->key_is_new)
        start_gossip(room);
    if (room->closed)
        return;
    door_follow(room);
    room_wake_at(room, discovery_tick(room));
    room_wake_at(room, room->vitals_at);
    if (!room->joined) {
        room_wake_at(room, room->door.found_at);
        return;
    }
    port_trials_tick(room);
    swim_tick(room->swim, room->now);
    take_actions(room);
    if (!room->closed && room->now >= room->save_at)
        save(room);
}

static void receive_sealed(struct room *room, const struct arrival *arrival)
{
    struct buf message = {0};
    struct node_id sender;
    enum datagram_verdict verdict = datagram_open(&room->sealer, arrival->bytes, &sender, &message);
    if (verdict == DATAGRAM_FOREIGN)
        succession_tell(room, arrival);
    if (verdict == DATAGRAM_FOREIGN && arrival->to_group) {
        advice_note(&room->other_mesh, room->now, &arrival->from);
    } else if (verdict == DATAGRAM_ACCEPTED) {
        if (swim_receive(room->swim, room->now, &sender, &arrival->from, buf_span(&message)) &&
            arrival->to_group)
            discovery_hold_back(room);
        take_actions(room);
    }
    buf_free(&message);
}

static void refuse_version(struct room *room, const struct arrival *arrival,
                           const struct datagram_header *header)
{
    struct buf refusal = {0};
    advice_note(&room->other_version, room->now, &arrival->from);
    if (address_equal(&room->other_version.where, &arrival->from))
        room->version_seen = header->version;
    if (header->kind == DATAGRAM_REFUSAL || !allowance_take(&room->refusals, room->now, 4, 1000))
        return;
    datagram_begin(&refusal, DATAGRAM_REFUSAL);
    sockets_send(&room->sockets, &arrival->from, buf_span(&refusal));
    buf_free(&refusal);
}

static void on_datagram(void *context, const struct arrival *arrival)
{
    struct room *room = context;
    struct datagram_header header;
    if (!datagram_read_header(arrival->bytes, &header))
        return;
    room->now = room_clock();
    if (header.version != PROTOCOL_VERSION)
        refuse_version(room, arrival, &header);
    else if (header.kind == DATAGRAM_PLAIN)
        knock_receive(room, arrival);
    else if (header.kind == DATAGRAM_SEALED && room->swim && !room->key_is_new)
        receive_sealed(room, arrival);
}

static void on_accepted(void *context, int socket_fd)
{
    struct room *room = context;
    if (room->swim && !room->key_is_new)
        room->callbacks.accepted(room->callbacks.context, socket_fd);
    else
        close(socket_fd);
}

static void on_links_changed(void *context, bool differ)
{
    struct room *room = context;
    room->now = room_clock();
    door_follow(room);
    if (differ && room->swim)
        swim_moved(room->swim);
    if (differ || !room->swim || !swim_live_count(room->swim))
        discovery_restart(room);
    room_wake_at(room, room->now);
}

static int connect_room(struct room *room, uv_loop_t *loop, const struct room_options *options,
                        struct err *err)
{
    struct sockets *sockets = &room->sockets;
    struct socket_callbacks callbacks = {room, on_datagram, on_accepted, on_links_changed};
    if (sockets_open(sockets, loop, options->interface, options->port, &callbacks, err))
        return -1;
    for (size_t i = 0; options->peers && i < options->peers->count; i++)
        if (resolve_peer(options->peers->items[i], sockets->group_ports, sockets->group_port_count,
                         sockets->only_loopback, &room->discovery.peers, err))
            return -1;
    room->started_at = room->now = room_clock();
    knock_start(room);
    return entry_choose(room, options, err);
}

static int check_key_file(const struct room_options *options, struct err *err)
{
    struct stat status;
    if (options->is_system && options->key_file && !stat(options->key_file, &status) &&
        status.st_mode & S_IROTH)
        return err_set(
            err,
            "every user can read the key in %s: give it to the service's user, and `chmod o-r` it",
            options->key_file);
    return 0;
}

struct room *room_open(uv_loop_t *loop, const struct room_options *options,
                       const struct room_callbacks *callbacks, struct err *err)
{
    struct room *room = mem_new(sizeof *room);
    uv_timer_init(loop, &room->timer);
    room->timer.data = room;
    room->callbacks = *callbacks;
    room->is_system = options->is_system;
    room->has_key_file = options->key_file != NULL;
    room->id = options->identity->id;
    room->state_dir = mem_copy_text(options->state_dir);
    room->timer_at = room->save_at = ROOM_NEVER;
    room->door.open_ms =
        1000 * (uint64_t)(options->door_seconds ? options->door_seconds : DOOR_SECONDS);
    /* Nonces stay unique even if the identity served an earlier room. */
    room->sealer.counter = (uint64_t)clock_read_ns(CLOCK_BOOTTIME);
    room->started_at = room->now = room_clock();
    if (options->outpost_key) {
        room->membership.key = *options->outpost_key;
        room->is_outpost = room->joined = room->membership.charter.settled = true;
        return room;
    }
    if (check_key_file(options, err) || guest_open_if_meant(room, options, err) ||
        (!room->guest && connect_room(room, loop, options, err))) {
        room_close(room);
        return NULL;
    }
    room_wake_at(room, room->now);
    return room;
}

static void on_closed(uv_handle_t *timer)
{
    struct room *room = timer->data;
    guest_free(room->guest);
    free(room->followers.items);
    swim_free(room->swim);
    port_trials_free(room);
    sealer_free(&room->sealer);
    free(room->discovery.peers.all.items);
    free(room->state_dir);
    sodium_memzero(room, sizeof *room);
    free(room);
}

void room_close(struct room *room)
{
    struct swim_action action;
    room->closed = true;
    if (room->guest)
        guest_close(room->guest);
    roster_drop_followers(room, true);
    if (room->swim && !room->key_is_new) {
        swim_leave(room->swim, room_clock());
        while (swim_next_action(room->swim, &action))
            if (action.kind == SWIM_SEND)
                send_sealed(room, &action.to, action.message);
    }
    /* A file that is gone was deleted by room_forget, and must stay gone. */
    if (room->save_at != ROOM_NEVER && membership_exists(room->state_dir))
        save(room);
    sockets_close(&room->sockets);
    uv_close((uv_handle_t *)&room->timer, on_closed);
}

const struct mesh_key *room_key(const struct room *room)
{
    return room->joined ? &room->membership.key : NULL;
}

void room_read_status(const struct room *room, struct room_status *out)
{
    if (room->guest) {
        guest_read_status(room->guest, out);
        return;
    }
    uint64_t now = room_clock(), until = room->membership.charter.door_until;
    *out = (struct room_status){.joined = room->joined};
    if (room->is_outpost)
        return;
    out->door_seconds = until > now ? (uint32_t)((until - now + 999) / 1000) : 0;
    out->calls_from_others = room->sockets.calls_from_others;
    out->is_merely_alone = advice_write(room, out->advice, sizeof out->advice);
    sockets_own_addresses(&room->sockets, &out->address, 1);
}

bool room_has_had_door(const struct room *room)
{
    return room->membership.charter.has_had_door;
}

size_t room_member_count(const struct room *room)
{
    if (room->guest)
        return room->guest->hosts.count;
    return room->swim ? swim_member_count(room->swim) : 0;
}

const struct member *room_member_at(const struct room *room, size_t index)
{
    if (room->guest)
        return &room->guest->hosts.items[index].member;
    return swim_member_at(room->swim, index);
}

void room_vitals_changed(struct room *room)
{
    room->vitals_at = 0;
    room_wake_at(room, room->now);
}

void room_note_task(struct room *room)
{
    if (!room->joined || room->membership.charter.settled)
        return;
    room->membership.charter.settled = true;
    room_amend_charter(room);
}

int room_set_door(struct room *room, bool open, struct err *err)
{
    if (room->guest || room->is_outpost)
        return entry_need_key(room, "work the door", err);
    if (!room->joined)
        return err_set(err, "this PC is in no mesh yet, so it has no door; run this on a member");
    room->now = room_clock();
    door_decide(room, open, true);
    room->door.asked_serial = room->membership.charter.door_serial;
    return 0;
}
