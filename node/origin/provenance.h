/* The output files that peers supplied, so that the user can be told which to rebuild when one is
 * caught. Those of a caught peer are suspect until they are removed or written again. */
#pragma once

#include "node/origin/verify.h"

/* Reads the suspect files that an earlier node left. */
struct supplied *supplied_open(const char *local_dir);
void supplied_close(struct supplied *supplied);

/* The request's outputs are about to be written: by a peer's result, or with NULL by this PC. */
void supplied_note(const struct request *request, const struct candidate *result);
/* Makes suspect all that shunned nodes supplied. If the one that has just been caught is known as
 * `member`, the ids under which its PC supplied files are shunned first. */
void supplied_suspect(struct origin *origin, const struct member *member);
