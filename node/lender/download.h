/* Brings an origin's files into the store, if possible before a task needs them. */
#pragma once

#include "node/lender/state.h"

/* Asks for the files in a sealed batch of facts that this PC seems to lack. */
int download_foreseen(struct borrower *borrower, struct span sealed_facts, struct err *err);
/* Answers a SUPERVISOR_FETCH once the file is there. */
void download_for_worker(struct worker *worker, const wire_value *message);
/* These take a PEER_CHUNK, a PEER_BUNDLE and a PEER_REFER, and fail if the origin breaks the
 * protocol. */
int download_receive(struct borrower *borrower, const wire_value *message, struct err *err);
int download_receive_bundle(struct borrower *borrower, const wire_value *message, struct err *err);
int download_follow_referral(struct borrower *borrower, const wire_value *message, struct err *err);
void download_abandon_all(struct borrower *borrower);
