/* Brings an origin's files into the store, if possible before a task needs them. */
#pragma once

#include "node/lender/state.h"

/* Asks for the files in a sealed batch of facts that this PC seems to lack. */
int download_prefetch(struct origin_conn *conn, struct span sealed_facts, struct err *err);
/* Answers a SUPERVISOR_FETCH once the file is there. */
void download_for_sandbox(struct pooled_sandbox *sandbox, const wire_value *message);
/* These take a CHUNK, a PEER_BUNDLE and a PEER_REFER, and fail if the origin breaks the
 * protocol. */
int download_receive(struct origin_conn *conn, const wire_value *message, struct err *err);
int download_receive_bundle(struct origin_conn *conn, const wire_value *message, struct err *err);
int download_follow_referral(struct origin_conn *conn, const wire_value *message, struct err *err);
void download_abandon_all(struct origin_conn *conn);
