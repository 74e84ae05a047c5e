/* The node as a lender: steals tasks from origins and runs them in sandboxes. */
#pragma once

#include "node/io/channel.h"
#include "node/proto/lend_policy.h"

struct exchange;
struct history;
struct lending;

struct trust;

struct lending_options {
    const struct channel_credentials *credentials; /* borrowed */
    struct exchange *exchange;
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
    /* The same for one that informant_recognises. */
    void (*inquires)(void *context, struct channel *channel, const wire_value *message);
};

struct lending *lending_open(uv_loop_t *loop, const struct lending_options *options,
                             struct err *err);
void lending_close(struct lending *lending);

/* The directory of its store, for as long as it is open. */
const char *lending_store(const struct lending *lending);

struct lending_status {
    uint32_t slots, running;
    enum priority priority;
    const char *obstacle, *priority_note; /* empty if there is none */
};

/* How many tasks it may run at once just now. */
uint32_t lending_cores(const struct lending *lending);
struct lending_status lending_status(struct lending *lending);
/* Adds to an array a lane for each running task. `asker`, which may be NULL, is told its leases. */
void lending_write_lanes(const struct lending *lending, const struct node_id *asker,
                         struct wire_out *lanes);
void lending_set_stance(struct lending *lending, const struct work_stance *stance);
void lending_set_limits(struct lending *lending, const struct work_limits *limits);
/* The PC's own build comes first, and has this many cores. */
void lending_set_reserved(struct lending *lending, uint32_t cores);

void lending_accept(struct lending *lending, int socket_fd);
/* Drops an origin with its tasks and files, or with NULL all of them. */
void lending_forget(struct lending *lending, const struct node_id *origin);
