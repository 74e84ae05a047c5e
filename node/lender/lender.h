/* The node as a lender: steals tasks from origins and runs them in sandboxes. */
#pragma once

#include "node/io/channel.h"
#include "node/proto/lend_policy.h"

struct remote_cache;
struct history;
struct lender;

struct trust;

struct lender_options {
    const struct channel_credentials *credentials; /* borrowed */
    struct remote_cache *remote_cache;
    struct history *history;
    const struct trust *trust;
    const char *local_dir;
    uint32_t slots;
    bool logs_tasks;
    void *context;
    /* A task has been borrowed from this node. */
    void (*lent)(void *context);
    /* False unless the room has such a member. */
    bool (*find_member)(void *context, const struct node_id *id, struct address *out);
    /* Takes over a connection that asks for the member list. */
    void (*wants_roster)(void *context, struct channel *channel, const wire_value *message);
    /* The same for one from the leader of a rekey. */
    void (*wants_rekey)(void *context, struct channel *channel);
    /* The same for one that stats_server_recognises. */
    void (*inquires)(void *context, struct channel *channel, const wire_value *message);
};

struct lender *lender_open(uv_loop_t *loop, const struct lender_options *options, struct err *err);
void lender_close(struct lender *lender);

/* The directory of its store, for as long as it is open. */
const char *lender_cas_dir(const struct lender *lender);

struct lender_status {
    uint32_t slots, running;
    enum priority priority;
    const char *obstacle, *priority_note; /* empty if there is none */
};

/* How many tasks it may run at once just now. */
uint32_t lender_cores(const struct lender *lender);
struct lender_status lender_status(struct lender *lender);
/* Adds to an array a lane for each running task. `asker`, which may be NULL, is told its leases. */
void lender_write_running(const struct lender *lender, const struct node_id *asker,
                          struct wire_out *lanes);
void lender_set_policy(struct lender *lender, const struct lend_policy *policy);
void lender_set_limits(struct lender *lender, const struct lend_limits *limits);
/* The PC's own build comes first, and has this many cores. */
void lender_set_reserved(struct lender *lender, uint32_t cores);

void lender_accept(struct lender *lender, int socket_fd);
/* Drops an origin with its tasks and files, or with NULL all of them. */
void lender_forget(struct lender *lender, const struct node_id *origin);
