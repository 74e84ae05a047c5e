/* What makes a channel between nodes safe, without its I/O: TLS that proves the mesh key or a
 * ticket, then a hello from each side that proves who it is. */
#pragma once

#include "crypto/tls.h"
#include "node/io/channel.h"

#define SESSION_HELLO_LIMIT (4 * KIB)
/* Why a guest's channel ends, at both ends. */
#define SESSION_EXPIRED "the guest's ticket has expired"

struct session {
    struct tls *tls;
    struct mesh_key key;
    const struct identity *identity;
    char name[LIMIT_NAME];
    bool is_client;
    bool serves_guest;
    struct ticket ticket; /* that guest's */
    struct channel_peer peer;
};

/* `session` is zeroed and stays where it is. End with session_end, even after a failure. */
int session_start(struct session *session, const struct channel_credentials *credentials,
                  bool is_client, struct buf *to_peer, struct err *err);
void session_end(struct session *session);
/* As tls_receive. Says hello as soon as the handshake is over. */
int session_receive(struct session *session, struct span from_peer, struct buf *plain,
                    struct buf *to_peer, struct err *err);
/* Checks the peer's first message, and fills in `peer` but for its address. */
int session_read_hello(struct session *session, const wire_value *hello, struct err *err);
/* Of a session that serves a guest: for how much longer it may. */
uint64_t session_seconds_left(const struct session *session);
