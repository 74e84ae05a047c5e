/* How long an origin's private files are kept: while it is connected, and for a moment afterwards,
 * so that one that connects again at once need not send them again. */
#pragma once

#include "node/lender/state.h"

/* Gives the borrower the shelf that its origin has just left, if there is one. */
void cas_expiry_resume(struct origin_conn *conn);
/* Takes over the shelf of a borrower that is closing. */
void cas_expiry_leave(struct origin_conn *conn);
/* Deletes those that were left long enough ago. */
void cas_expiry_expire(struct lender *lender);
/* Deletes at once those that this origin has left, or with NULL that any has. */
void cas_expiry_forget(struct lender *lender, const char *origin);
