/* What nodes with no key in common say to each other. One that seeks a mesh hears notices; it
 * knocks at an open door with a public key, and is welcomed with the mesh key in a sealed box.
 * A mesh merges by its members knocking, each for itself, at the door of one that outranks it. */
#include <string.h>

#include "base/log.h"
#include "gossip/update.h"
#include "node/cluster/reachability.h"
#include "node/cluster/state.h"

_Static_assert(CALL_BACK_REQUEST != DOOR_RETIRED, "plain datagrams share one set of types");

/* The numbers travel. */
enum {
    DOOR_SEEK = 1,
    DOOR_NOTICE,
    DOOR_KNOCK,
    DOOR_WELCOME,
};

/* Requests are padded to be larger than their answers, so that a forged one gains nothing. */
#define SEEK_SIZE 128
#define KNOCK_SIZE 256
#define ANSWERS_WANTED 8
#define LISTEN_MS 500
#define LONGEST_DEFERRAL_MS 3000
#define OUTSIDE_PATIENCE_MS 60000
#define KNOCK_PAUSE_MS 100
#define WELCOME_WAIT_MS 5000

void knock_start(struct room *room)
{
    crypto_box_keypair(room->door.public_key, room->door.secret_key);
    room->door.found_at = room->now + (door_has_only_wireless(room) ? 0 : LISTEN_MS);
}

struct mesh_tag knock_tag_of(const struct mesh_key *key)
{
    uint8_t derived[32];
    struct mesh_tag tag;
    mesh_key_derive(key, "public tag", span_of(NULL, 0), derived);
    memcpy(&tag, derived, sizeof tag);
    return tag;
}

void knock_found_mesh(struct room *room)
{
    struct membership founded = {0};
    mesh_key_generate(&founded.key);
    room_enter(room, &founded);
    sodium_memzero(&founded, sizeof founded);
    log_info("founded a new mesh");
    if (!door_has_only_wireless(room))
        door_decide(room, true, false);
}

static struct wire_out begin(struct buf *out, unsigned type)
{
    datagram_begin(out, DATAGRAM_PLAIN);
    return wire_begin_message(out, type);
}

static void pad(struct wire_out *message, size_t size)
{
    static const uint8_t zeros[KNOCK_SIZE];
    wire_put_bytes(message, "pad", span_of(zeros, size - MIN_OF(size, message->buf->size)));
}

static void send_and_free(struct room *room, const struct address *to, struct buf *datagram)
{
    sockets_send(&room->sockets, to, buf_span(datagram));
    buf_free(datagram);
}

/* A shut door says nothing about what is behind it. */
static void write_notice(const struct room *room, bool open, struct buf *out)
{
    struct wire_out notice = begin(out, DOOR_NOTICE);
    if (!open)
        return;
    wire_put_bytes(&notice, "mesh", span_of(&room->tag, sizeof room->tag));
    wire_put_bool(&notice, "settled", room->membership.charter.settled);
}

void knock_write_seek(const struct node_id *id, struct buf *out)
{
    struct wire_out seek = begin(out, DOOR_SEEK);
    wire_put_bytes(&seek, "id", span_of(id, sizeof *id));
    pad(&seek, SEEK_SIZE);
}

void knock_write_announcement(const struct room *room, const struct link *link, struct buf *out)
{
    if (!room->joined && (!link || door_trusts(room, link))) {
        knock_write_seek(&room->id, out);
    } else if (link ? door_is_open_on(room, link)
                    : door_is_open(room) && room->membership.door_links.count) {
        write_notice(room, true, out);
    }
}

static bool admits(const struct room *room, const struct arrival *arrival)
{
    return arrival->on_link && door_is_open_on(room, arrival->link);
}

static void answer_with_notice(struct room *room, const struct arrival *arrival)
{
    struct buf notice = {0};
    uint32_t members = room->swim ? (uint32_t)swim_live_count(room->swim) + 1 : 1;
    if ((arrival->to_group && randombytes_uniform(members) >= ANSWERS_WANTED) ||
        !allowance_take(&room->door.replies, room->now, 256, 10))
        return;
    write_notice(room, admits(room, arrival), &notice);
    send_and_free(room, &arrival->from, &notice);
}

static void delay_founding(struct room *room, uint64_t until)
{
    room->door.found_at = MAX_OF(room->door.found_at, until);
}

/* Not for long, since the node that it waits for may never come through. */
static void defer_founding(struct room *room)
{
    uint64_t soon = room->now + 2 * (uint64_t)LISTEN_MS;
    delay_founding(room, MIN_OF(soon, room->started_at + LONGEST_DEFERRAL_MS));
}

/* Of nodes that start together the lowest id founds, which spares the rest a merge. */
static void receive_seek(struct room *room, const struct arrival *arrival, const wire_value *seek)
{
    struct node_id id;
    if (arrival->bytes.size < SEEK_SIZE || !wire_exact(seek, "id", &id, sizeof id))
        return;
    if (room->joined && !node_id_equal(&id, &room->id)) {
        answer_with_notice(room, arrival);
    } else if (arrival->on_link && memcmp(&id, &room->id, sizeof id) < 0) {
        room->door.defers = true;
        defer_founding(room);
    }
}

static bool would_enter(const struct room *room, const struct arrival *arrival,
                        const struct mesh_tag *tag, bool settled)
{
    if (!arrival->on_link || !door_trusts(room, arrival->link))
        return false;
    return !room->joined || (admits(room, arrival) && !room->membership.charter.settled &&
                             (settled || memcmp(tag, &room->tag, sizeof *tag) < 0));
}

static void knock(struct room *room, const struct address *to, const struct mesh_tag *tag)
{
    struct door *door = &room->door;
    struct buf datagram = {0};
    if (room->now < door->knocked_at + KNOCK_PAUSE_MS)
        return;
    door->knocked_at = room->now;
    defer_founding(room);
    struct wire_out message = begin(&datagram, DOOR_KNOCK);
    wire_put_bytes(&message, "mesh", span_of(tag, sizeof *tag));
    wire_put_bytes(&message, "box", span_of(door->public_key, sizeof door->public_key));
    wire_put_text(&message, "name", room->vitals.name);
    pad(&message, KNOCK_SIZE);
    send_and_free(room, to, &datagram);
}

static void receive_notice(struct room *room, const struct arrival *arrival,
                           const wire_value *notice)
{
    struct mesh_tag tag;
    bool open = wire_exact(notice, "mesh", &tag, sizeof tag),
         settled = wire_bool(notice, "settled");
    if (open && room->joined && !memcmp(&tag, &room->tag, sizeof tag))
        return;
    if (open && would_enter(room, arrival, &tag, settled)) {
        knock(room, &arrival->from, &tag);
    } else if (!room->joined && !open) {
        advice_note(&room->shut_mesh, room->now, &arrival->from);
        delay_founding(room, room->now + OUTSIDE_PATIENCE_MS);
    } else if (open && !settled && admits(room, arrival) &&
               (room->membership.charter.settled || memcmp(&room->tag, &tag, sizeof tag) < 0)) {
        answer_with_notice(room, arrival); /* they are the ones to move */
    } else {
        advice_note(&room->other_mesh, room->now, &arrival->from);
    }
}

static bool write_welcome(const struct room *room, const uint8_t *public_key, struct buf *out)
{
    struct buf secret = {0};
    uint8_t box[KNOCK_SIZE];
    buf_reserve(&secret, sizeof box);
    struct wire_out fields = wire_begin(&secret);
    wire_put_bytes(&fields, "key", span_of(&room->membership.key, sizeof room->membership.key));
    charter_write(&room->membership.charter, room->now, &fields);
    size_t size = secret.size + crypto_box_SEALBYTES;
    bool sealed = size <= sizeof box && !crypto_box_seal(box, secret.data, secret.size, public_key);
    if (sealed) {
        struct wire_out welcome = begin(out, DOOR_WELCOME);
        wire_put_bytes(&welcome, "box", span_of(box, size));
    }
    sodium_memzero(secret.data, secret.size);
    buf_free(&secret);
    return sealed;
}

static void receive_knock(struct room *room, const struct arrival *arrival, const wire_value *knock)
{
    uint8_t public_key[crypto_box_PUBLICKEYBYTES];
    char name[LIMIT_NAME], where[ADDRESS_TEXT_SIZE];
    struct mesh_tag tag;
    struct buf welcome = {0};
    if (arrival->bytes.size < KNOCK_SIZE || arrival->to_group || !admits(room, arrival) ||
        !wire_exact(knock, "mesh", &tag, sizeof tag) ||
        !wire_exact(knock, "box", public_key, sizeof public_key))
        return;
    if (memcmp(&tag, &room->tag, sizeof tag) != 0) { /* we have merged since */
        answer_with_notice(room, arrival);
        return;
    }
    if (!allowance_take(&room->door.welcomes, room->now, 256, 20) ||
        !write_welcome(room, public_key, &welcome))
        return;
    send_and_free(room, &arrival->from, &welcome);
    wire_text(knock, "name", name, sizeof name);
    text_make_printable(name);
    address_to_text(&arrival->from, where);
    room_log(room, "gave the key to %s (%s), which came through the open door", name, where);
}

static bool open_welcome(const struct room *room, struct span box, struct membership *out)
{
    uint8_t secret[LIMIT_DATAGRAM];
    struct wire_doc doc;
    bool sound = box.size > crypto_box_SEALBYTES &&
                 !crypto_box_seal_open(secret, box.data, box.size, room->door.public_key,
                                       room->door.secret_key) &&
                 !wire_parse(&doc, span_of(secret, box.size - crypto_box_SEALBYTES), NULL);
    if (sound) {
        sound = wire_exact(&doc.root, "key", &out->key, sizeof out->key);
        charter_merge(&out->charter, room->now, &doc.root);
        wire_doc_free(&doc);
    }
    sodium_memzero(secret, sizeof secret);
    return sound;
}

/* The old members are told directly, since announcements may not reach them. */
static void walk_in(struct room *room, const struct address *host, struct membership *offered)
{
    char where[ADDRESS_TEXT_SIZE];
    struct buf notice = {0};
    address_to_text(host, where);
    room_log(room, "%s the mesh at %s through its open door",
             room->joined ? "merged into" : "joined", where);
    membership_add_contact(offered, host);
    offered->charter.has_had_door |= !address_is_loopback(host); /* whatever the host says */
    room_enter(room, offered);
    write_notice(room, true, &notice);
    for (size_t i = 0; room->swim && i < swim_member_count(room->swim); i++)
        sockets_send(&room->sockets, &swim_member_at(room->swim, i)->address, buf_span(&notice));
    buf_free(&notice);
}

static void receive_welcome(struct room *room, const struct arrival *arrival,
                            const wire_value *welcome)
{
    struct membership offered = {0};
    if (room->door.knocked_at && room->now < room->door.knocked_at + WELCOME_WAIT_MS &&
        allowance_take(&room->door.welcomes, room->now, 256, 20) &&
        open_welcome(room, wire_bytes(welcome, "box"), &offered)) {
        struct mesh_tag tag = knock_tag_of(&offered.key);
        bool is_ours = room->joined && !memcmp(&tag, &room->tag, sizeof tag);
        if (!is_ours && would_enter(room, arrival, &tag, offered.charter.settled))
            walk_in(room, &arrival->from, &offered);
    }
    sodium_memzero(&offered, sizeof offered);
}

static bool comes_from_this_pc(const struct arrival *arrival)
{
    const struct link *link = arrival->link;
    for (size_t i = 0; link && i < link->address_count; i++)
        if (!memcmp(link->addresses[i].address.ip, arrival->from.ip, sizeof arrival->from.ip))
            return true;
    return link && link->is_loopback;
}

void knock_receive(struct room *room, const struct arrival *arrival)
{
    struct wire_doc doc;
    struct span bytes = arrival->bytes;
    if ((room->is_system && comes_from_this_pc(arrival)) ||
        wire_parse(&doc, span_of(bytes.data + DATAGRAM_HEADER, bytes.size - DATAGRAM_HEADER), NULL))
        return;
    uint64_t type = wire_type(&doc.root);
    if (type == DOOR_SEEK)
        receive_seek(room, arrival, &doc.root);
    else if (type == DOOR_NOTICE)
        receive_notice(room, arrival, &doc.root);
    else if (type == DOOR_KNOCK)
        receive_knock(room, arrival, &doc.root);
    else if (type == DOOR_WELCOME)
        receive_welcome(room, arrival, &doc.root);
    else if (type == CALL_BACK_REQUEST)
        call_back_answer(room, arrival, &doc.root);
    else if (type == DOOR_RETIRED)
        succession_hear(room, &doc.root);
    wire_doc_free(&doc);
}
