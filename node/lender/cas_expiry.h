/* How long an origin's private files are kept: while it is connected, and for a moment afterwards,
 * so that one that connects again at once need not send them again. */
#pragma once

#include "node/lender/state.h"

/* Gives the borrower the shelf that its origin has just left, if there is one. */
void shelves_resume(struct borrower *borrower);
/* Takes over the shelf of a borrower that is closing. */
void shelves_leave(struct borrower *borrower);
/* Deletes those that were left long enough ago. */
void shelves_expire(struct lending *lending);
/* Deletes at once those that this origin has left, or with NULL that any has. */
void shelves_forget(struct lending *lending, const char *origin);
