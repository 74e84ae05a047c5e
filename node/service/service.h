/* The system node's second socket, which every user of the PC can reach. It gives tickets to
 * guests, and passes on the few requests that they may make. */
#pragma once

#include "node/cluster/cluster.h"
#include "node/control/server.h"

#define SERVICE_TICKET_SECONDS 3600

struct service;

/* `handler` gets requests for status, statistics, pauses, policy and activity from anybody, and the
 * others, but never CONTROL_RUN, from root. `cluster` outlives the service. */
struct service *service_open(uv_loop_t *loop, struct cluster *cluster, control_handler *handler,
                             void *context, struct err *err);
/* Removes the socket. It may be called by the handler. */
void service_close(struct service *service);
/* Who gets tickets: with `is_off` nobody, else the members of `group`, or with NULL every user. */
void service_set_rules(struct service *service, const char *group, bool is_off);
/* Fails, saying why, unless those rules let this caller borrow. */
int service_check_rules(const struct service *service, int socket_fd, const struct ucred *peer,
                        struct err *err);
