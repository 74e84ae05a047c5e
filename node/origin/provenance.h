/* The output files that peers supplied, so that the user can be told which to rebuild when one is
 * caught. Those of a caught peer are suspect until they are removed or written again. */
#pragma once

#include "node/origin/state.h"

/* Reads the suspect files that an earlier node left. */
struct provenance *provenance_open(const char *local_dir);
void provenance_close(struct provenance *provenance);

/* The request's outputs are about to be written: by a peer's result, or with NULL by this PC. */
void provenance_note(const struct request *request, const struct candidate_result *result);
/* Makes suspect all that blocked nodes supplied. If the one that has just been caught is known as
 * `member`, the ids under which its PC supplied files are blocked first. */
void provenance_mark_suspects(struct origin *origin, const struct member *member);
