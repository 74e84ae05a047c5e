/* Datagrams with which `mesh doctor` tries the network. They need no key and change nothing. */
#pragma once

#include "base/wire.h"
#include "crypto/identity.h"

/* Its type among the plain datagrams. */
#define CALL_BACK_REQUEST 17

struct arrival;
struct room;

/* Every member answers this with a notice. */
void knock_write_seek(const struct node_id *id, struct buf *out);
/* Asks a member to open a TCP connection to the member `id`, which nobody can try from inside. */
void call_back_write(const struct node_id *id, struct buf *out);
void call_back_answer(struct room *room, const struct arrival *arrival, const wire_value *request);
