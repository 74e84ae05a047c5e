/* A guest's room. It has no sockets of its own: one member keeps it told of the others. */
#pragma once

#include "node/cluster/join_code.h"
#include "node/cluster/state.h"
#include "node/io/channel.h"

/* A member speaks at least this often to a guest that follows it. */
#define ROSTER_BEAT_MS 3000

/* A member, as its guest knows it. */
struct host {
    struct member member;
    /* For the living: when it counts as dead unless it is vouched for again. For the others: when
     * it is forgotten. */
    uint64_t lapses_at;
};

/* The system service, as its guest knows it. */
struct patron {
    struct channel *channel; /* stays open, so that a restart or new rules are noticed */
    struct node_id id;
    struct address address;
    uint64_t ask_at;
    struct buf first_answer; /* until the first tick, as room_open calls nobody back */
};

enum standing {
    STANDING_UNKNOWN,
    STANDING_GOOD,
    STANDING_REFUSED,
    STANDING_EXPIRED,
};

struct guest {
    struct room *room;
    const struct identity *identity;
    char interface[IF_NAMESIZE]; /* or empty */
    bool via_service, has_ticket, ticket_is_new;
    struct ticket ticket;
    enum standing standing;
    char trouble[LIMIT_REASON]; /* why the last call failed */
    char refusal[LIMIT_REASON]; /* why the service gives no ticket */
    struct patron patron;
    VEC(struct host) hosts;
    struct addresses contacts; /* from the code and --peer */

    struct channel *channel; /* to the member that it follows, or is calling */
    struct address called;
    bool is_following;
    struct addresses untried; /* in this round of calls; the last is next */
    unsigned failed_rounds;
    uint64_t call_at; /* when the next call is due, even if one is still under way */
};

/* guest.c: following a member */
/* Returns when it is next due. */
uint64_t guest_tick(struct room *room);
/* Hangs up, and starts a new round of calls. */
void guest_call_afresh(struct guest *guest);
void guest_close(struct guest *guest);
/* Accepts NULL. */
void guest_free(struct guest *guest);
void guest_read_status(const struct guest *guest, struct room_status *out);

/* guest_entry.c: whether a node is a guest, and its stored ticket */
/* Sets room->guest, unless the node is to be a member. */
int guest_open_if_meant(struct room *room, const struct room_options *options, struct err *err);
/* Stores the ticket with the addresses of the members that are known now. */
int guest_save(const struct guest *guest, struct err *err);
int guest_forget(const char *state_dir, struct err *err);
void guest_explain_expiry(const struct ticket *ticket, char *out, size_t capacity);

/* guest_hosts.c: the member list. These call back, and so may close the room. */
/* Takes a PEER_ROSTER from the member at `from`. */
void hosts_read(struct guest *guest, const wire_value *roster, const struct address *from);
/* Those that are not vouched for by `when` count as dead. */
void hosts_doubt(struct guest *guest, uint64_t when);
void hosts_tick(struct guest *guest);

/* guest_patron.c: tickets from the system service */
/* Waits for the first ticket. */
int patron_start(struct guest *guest, struct err *err);
void patron_tick(struct guest *guest);
void patron_hang_up(struct guest *guest);
