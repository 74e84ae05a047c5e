/* What the files of node/room/ share. */
#pragma once

#include "crypto/datagram.h"
#include "gossip/swim.h"
#include "node/cluster/cluster.h"
#include "node/cluster/peer_names.h"
#include "node/cluster/saved_state.h"
#include "node/cluster/sockets.h"

#define ROOM_NEVER UINT64_MAX

/* Allows a burst, then a steady trickle. Zero it to start. */
struct allowance {
    uint64_t spent_until;
};

/* Something seen on the network that the user may need to hear of. */
struct sighting {
    uint64_t at; /* 0: never */
    struct address where;
};

/* Names a mesh in the open without giving its key away. */
struct mesh_tag {
    uint8_t bytes[16];
};

struct door {
    uint64_t open_ms;
    uint64_t asked_serial; /* the last decision that the user made here */
    bool was_open, awaits_network;
    struct allowance replies, welcomes, call_backs;

    uint64_t found_at; /* a node with no key founds a mesh then */
    bool defers;       /* to another that is about to */
    uint8_t public_key[crypto_box_PUBLICKEYBYTES], secret_key[crypto_box_SECRETKEYBYTES];
    uint64_t knocked_at;
};

struct discovery {
    struct addresses peers;
    unsigned round; /* the first ones follow each other quickly */
    uint64_t announce_at, call_at;
};

/* A connection to a silent member, made only to see whether its kernel takes it. */
struct port_trial {
    int fd;
    struct node_id id;
    uint64_t until;
};

struct follower;

struct room {
    uv_timer_t timer;
    struct room_callbacks callbacks;
    struct node_id id;
    char *state_dir;
    bool is_system, is_outpost;
    uint64_t started_at, now, timer_at;
    bool closed;
    struct guest *guest; /* NULL for a member; of what follows, a guest uses only `has_had_door` */

    bool joined, key_is_new;
    struct membership membership;
    struct mesh_tag tag;
    uint64_t save_at, saved_at;

    struct sockets sockets;
    struct sealer sealer;
    struct swim *swim; /* NULL until the tick after the key came */
    struct vitals vitals;
    uint64_t vitals_at;
    struct door door;
    struct discovery discovery;
    VEC(struct port_trial) port_trials;
    VEC(struct follower *) followers; /* the guests who are kept told of the members */
    uint64_t followers_told_at;

    struct sighting shut_mesh, other_mesh, other_version;
    unsigned version_seen;
    struct allowance log_lines, refusals;
    uint64_t entered_at;
    bool has_key_file;
    bool key_is_retired; /* the mesh has moved on to another */
    struct allowance retirements;
};

/* room.c */
uint64_t room_clock(void);
bool allowance_take(struct allowance *allowance, uint64_t now, unsigned burst, unsigned every_ms);
/* Logs, unless there has been too much of that lately. */
void room_log(struct room *room, const char *format, ...) PRINTF_LIKE(2, 3);
/* Has the next tick come no later than `when`. */
void room_wake_at(struct room *room, uint64_t when);
/* Leaves the present mesh, if any, for this one. Calls nobody back before the next tick. */
void room_enter(struct room *room, const struct membership *membership);
/* This node has changed the charter. */
void room_amend_charter(struct room *room);

/* entry.c: which key the node starts with */
int entry_choose(struct room *room, const struct room_options *options, struct err *err);

/* Fails, saying why this node cannot `act`, unless it holds the key. */
int entry_need_key(const struct room *room, const char *act, struct err *err);

/* roster.c: a member tells guests who the members are */
void roster_member_changed(struct room *room, const struct member *member);
/* Call after reading the vitals. */
void roster_beat(struct room *room, bool vitals_changed);
void roster_drop_followers(struct room *room, bool is_leaving);

/* port_trial.c */
void port_trial_start(struct room *room, const struct member *member);
/* Tells gossip of those that have succeeded. */
void port_trials_tick(struct room *room);
void port_trials_free(struct room *room);

/* discovery.c */
/* Announces now, and again in quick succession. */
void discovery_restart(struct room *room);
/* Another member has just spoken for the mesh. */
void discovery_hold_back(struct room *room);
/* Returns when it is next due. */
uint64_t discovery_tick(struct room *room);

/* door.c: where and when the door is open */
bool door_is_open(const struct room *room);
bool door_is_open_on(const struct room *room, const struct link *link);
/* `asked`: by the user, who may open it on Wi-Fi too. */
void door_decide(struct room *room, bool open, bool asked);
/* Call when the charter, the links or the time have changed. */
void door_follow(struct room *room);
/* Whether the node would open or walk through a door there by itself. */
bool door_trusts(const struct room *room, const struct link *link);
bool door_has_only_wireless(const struct room *room);

/* knock.c: the messages at the door */
void knock_start(struct room *room);
struct mesh_tag knock_tag_of(const struct mesh_key *key);
/* Appends what the node has to say to strangers on `link`, if anything. With NULL, on any link. */
void knock_write_announcement(const struct room *room, const struct link *link, struct buf *out);
void knock_receive(struct room *room, const struct arrival *arrival);
void knock_found_mesh(struct room *room);

/* succession.c: telling those who missed a rekey */
#define DOOR_RETIRED 16 /* a type of plain datagram */
/* For a sealed datagram that did not open. */
void succession_tell(struct room *room, const struct arrival *arrival);
void succession_hear(struct room *room, const wire_value *message);

/* advice.c */
void advice_note(struct sighting *sighting, uint64_t now, const struct address *where);
/* Returns whether it only says that the node is alone. */
bool advice_write(const struct room *room, char *out, size_t capacity);
