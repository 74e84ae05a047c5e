/* The node as a lender: steals tasks from origins and runs them in sandboxes. */
#pragma once

#include "gossip/member.h"
#include "node/io/channel.h"
#include "node/proto/lend_policy.h"

/* How the obstacle starts if the test of a sandbox fails. */
#define LENDER_CANNOT_SANDBOX "it cannot sandbox tasks"
/* A process that the node starts with this as its only argument calls supervisor_main, from
 * toolchain/sandbox/supervisor.h, before anything else. */
#define LENDER_SUPERVISOR_ARGUMENT "--supervisor"

struct lender;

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
    /* NULL unless the mesh has such a member. */
    const struct member *(*find_member)(void *context, const struct node_id *id);
};

struct lender *lender_open(uv_loop_t *loop, const struct lender_options *options, struct err *err);
void lender_close(struct lender *lender);

/* The directory of its CAS, for as long as it is open. */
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

/* The listener's services: for an origin, and for a lender that wants a file passed on. */
void origin_conn_serve(void *lender, struct channel *channel, const wire_value *message);
void relay_serve(void *lender, struct channel *channel, const wire_value *message);
/* Drops an origin with its tasks and files, or with NULL all of them. */
void lender_forget(struct lender *lender, const struct node_id *origin);
