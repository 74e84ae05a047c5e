/* The socket that a node offers to containers. A container runs a guest node of its own, which
 * reads the container's files with the container's rights. This socket gives that guest a ticket
 * and connects it to members. No request on it names a file or a command. */
#pragma once

#include "node/cluster/cluster.h"

struct container_socket;

/* What the pointers lead to outlives the socket. */
struct container_socket_options {
    struct cluster *cluster;
    const char *interface; /* the only one to connect through, or NULL */
    void *context;
    /* Fails, saying why, unless this caller may borrow. */
    int (*check_caller)(void *context, int socket_fd, const struct ucred *caller, struct err *err);
    /* Whether containers may connect to this member. */
    bool (*may_reach)(void *context, const struct member *member);
    /* Appends a control_container_terms. */
    void (*write_terms)(void *context, struct buf *out);
};

/* Makes the socket below `parent`; see control_container_path. */
struct container_socket *container_socket_open(uv_loop_t *loop, const char *parent,
                                               const struct container_socket_options *options,
                                               struct err *err);
/* Ends the connections that the callbacks would now answer differently. Accepts NULL. */
void container_socket_review(struct container_socket *server);
/* Removes the socket but not its directory, which containers may have mounted. Accepts NULL. */
void container_socket_close(struct container_socket *server);
