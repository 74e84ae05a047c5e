/* The node as an origin: takes its user's commands, and sees each to a peer or a local core. */
#pragma once

#include <sys/types.h>

#include "gossip/member.h"
#include "node/io/channel.h"
#include "node/trust/trust.h"

struct remote_cache;
struct history;
struct origin;

struct origin_options {
    const struct channel_credentials *credentials; /* borrowed; no key until the node has joined */
    struct remote_cache *remote_cache;
    struct history *history;
    struct trust *trust;
    const char *key_file; /* borrowed; never served, even inside a project */
    const char *local_dir;
    const char *cas_dir; /* the lender's; borrowed */
    uint32_t cpus, slots;
    void *context;
    /* How many of this PC's cores the origin uses has changed. */
    void (*load_changed)(void *context);
    /* A task has been lent out. */
    void (*borrowed)(void *context);
    /* Whether this node's own lender would take a task now. */
    bool (*can_sandbox)(void *context);
    /* Whether it has a core that no task uses. */
    bool (*has_idle_core)(void *context);
    /* Hands that lender its end of a connection. */
    void (*accept_own)(void *context, int socket_fd);
};

struct origin_load {
    uint32_t local_count, queued, borrowed;
    uint32_t checking; /* tasks of this node's own lender that are spot checks */
};

struct origin *origin_open(uv_loop_t *loop, const struct origin_options *options);
void origin_close(struct origin *origin);
struct origin_load origin_load(const struct origin *origin);
/* Whether any command or `mesh build` is connected. */
bool origin_is_in_use(const struct origin *origin);
/* For `mesh top`: the commands that run locally, and the file of each lease. */
void origin_write_lanes(const struct origin *origin, bool with_files, struct wire_out *lanes);
void origin_write_leases(const struct origin *origin, struct wire_out leases);

/* How many of this PC's cores take tasks that may run remotely. */
void origin_set_slots(struct origin *origin, uint32_t slots);
void origin_allow_borrowing(struct origin *origin, bool is_allowed);
/* The system service of this PC, whose guest this node is. */
void origin_set_service(struct origin *origin, const struct node_id *service);
/* The share of peers' results that is made again locally before it is used, or VERIFY_AUTO. Unless
 * it is 0, a few of the others are checked afterwards. */
void origin_set_verify(struct origin *origin, uint32_t percent);
/* This PC may have sandboxes again for the checks that wait. */
void origin_resume_checks(struct origin *origin);
bool origin_blocks(const struct origin *origin, const struct member *member);
void origin_name_blocked(const struct origin *origin, char *out, size_t capacity);
/* How many files that blocked peers supplied are still in place. `paths` gets the first. */
size_t origin_list_suspects(struct origin *origin, struct strings *paths);

void origin_submit(struct origin *origin, struct channel *wrapper, pid_t pid,
                   const wire_value *message);
void origin_look_ahead(struct origin *origin, struct channel *predictor, const wire_value *message);
void origin_member_changed(struct origin *origin, const struct member *member);
/* Call when it may have changed which PCs are trusted. */
void origin_review_trust(struct origin *origin);
/* Ends every connection to a lender; their tasks are queued again. */
void origin_disconnect(struct origin *origin);
