/* Lines up the lenders that want the same big public file, each taking it from one before it.
 * A chain, since a lender that feeds two has half the speed for each. */
#pragma once

#include "node/origin/state.h"

/* Tells the lender where to get the file, or returns false if the origin must upload it. Either
 * way, later lenders may be referred to this one. */
bool relay_chain_refer(struct lender_conn *conn, const struct cached_path *file);
