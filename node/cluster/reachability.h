/* Datagrams with which `mesh doctor` tries the network. They need no key and change nothing. */
#pragma once

#include "base/wire.h"
#include "crypto/identity.h"

/* Its type among the plain datagrams. */
#define REACHABILITY_REQUEST 17

struct arrival;
struct cluster;

/* Every member answers this with a notice. */
void join_write_seek(const struct node_id *id, struct buf *out);
/* Asks a member to open a TCP connection to the member `id`, which nobody can try from inside. */
void reachability_write_request(const struct node_id *id, struct buf *out);
void reachability_answer(struct cluster *cluster, const struct arrival *arrival,
                         const wire_value *request);
