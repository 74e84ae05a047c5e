/* The node's tasks: those it originates and those it runs for others, on the same cores. */
#pragma once

#include <sys/types.h>

#include "node/cluster/cluster.h"
#include "node/io/channel.h"
#include "node/proto/lend_policy.h"
#include "node/remote_cache/remote_cache.h"

struct history;
struct stats_client;
struct work;

/* Borrowed for the call only, but for the first four, which outlive the work. */
struct work_options {
    const struct identity *identity;
    const char *interface, *key_file; /* may be NULL */
    const char *state_dir;
    const char *name;
    const char *local_dir; /* private, on a local disk: the store goes here */
    uint32_t cpus, slots;
    bool logs_tasks; /* a line for each that it runs for others: who, from where, which program */
    bool is_service_guest; /* the system service keeps its history */
    void (*read_status)(void *context, struct node_status *out);
    void *context;
};

struct work_status {
    uint32_t slots;   /* on offer to others now */
    uint32_t running; /* tasks on this PC's cores, its own and lent */
    uint32_t lent, borrowed, queued;
    char shunned[LIMIT_REASON];       /* the names of the peers that get no tasks; or empty */
    char not_lending[LIMIT_REASON];   /* why it lends nothing although it has slots; or empty */
    enum priority priority;           /* what tasks get now */
    char priority_note[LIMIT_REASON]; /* what the kernel does not allow here, and the remedy; or
                                         empty */
};

/* Tries the sandbox first, which takes a few milliseconds. Give it its room before the loop runs.
 */
struct work *work_open(uv_loop_t *loop, const struct work_options *options, struct err *err);
void work_set_cluster(struct work *work, struct cluster *cluster);
/* How members at a tunnel's address are reached. */
void work_set_tunnels(struct work *work, channel_dial *dial, void *context);
/* Close it before the room. The memory is freed as the loop runs on. */
void work_close(struct work *work);

/* Takes effect before it returns. Cheap to repeat. */
void work_set_policy(struct work *work, const struct lend_policy *stance);
void work_set_limits(struct work *work, const struct lend_limits *limits);

struct remote_cache *work_remote_cache(struct work *work);
struct history *work_history(struct work *work);
struct stats_client *work_inquirer(struct work *work);
enum trust_state work_trust_of(const struct work *work, const struct member *member);
/* The user has accepted or refused a PC. */
void work_reload_trust(struct work *work);
/* Every few seconds. */
void work_tick(struct work *work);
void work_read_status(const struct work *work, struct work_status *out);
/* How many files that shunned peers supplied are still in place. `paths` gets the first. */
size_t work_list_suspects(struct work *work, struct strings *paths);
/* Takes over a wrapper's channel, whose first message was CONTROL_RUN. */
void work_submit(struct work *work, struct channel *wrapper, pid_t pid, const wire_value *request);
/* The same for CONTROL_LOOK_AHEAD. */
void work_look_ahead(struct work *work, struct channel *predictor, const wire_value *request);
/* The same for CONTROL_REKEY. */
void work_rekey(struct work *work, struct channel *caller, const wire_value *request);

/* The room's callbacks. */
void work_member_changed(struct work *work, const struct member *member);
void work_key_changed(struct work *work);
void work_accept(struct work *work, int socket_fd);

/* A process that the node starts with this as its only argument calls supervisor_main, from
 * toolchain/sandbox/supervisor.h, before anything else. */
#define WORK_SUPERVISOR_ARGUMENT "--supervisor"
