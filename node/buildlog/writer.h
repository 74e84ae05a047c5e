/* The origin's record of its last build. Each task is written out as it ends, so memory holds only
 * those in flight. Nothing here fails: what cannot be recorded is left out. */
#pragma once

#include "node/buildlog/format.h"
#include "node/origin/state.h"

struct logbook *logbook_open(struct origin *origin, const char *local_dir);
void logbook_close(struct logbook *logbook);

/* Once the request is planned, while it still has the wrapper's whole environment. */
void logbook_begin(struct request *request);
void logbook_lent(const struct lease *lease);
void logbook_lease_ended(const struct lease *lease, enum fate fate);
/* The same, with the lender's result. */
void logbook_result(const struct lease *lease, const wire_value *result, bool is_accepted);
void logbook_at_home(struct request *request);
void logbook_answered(struct request *request, const char *node, enum entry_kind where);
void logbook_held(struct request *request);
void logbook_adopted(struct request *request);
/* In place of logbook_end, for a request that is no task of the build. */
void logbook_forget(struct request *request);
/* The request is about to be freed. A command that still runs at home is followed to its end. */
void logbook_end(struct request *request);

/* The task is to run: works out why the cache did not have it. */
void logbook_missed(struct request *request);
void logbook_passed_over(struct request *request, const char *why);
/* It ran at home, and its result is not cached. */
void logbook_uncached(struct request *request, const char *why);
/* Its result is in the cache under `unlock`, and was made from what is in `seen`. */
void logbook_inputs(const struct request *request, const struct seen *seen,
                    const struct hash *unlock);
void logbook_lent_inputs(const struct request *request, const struct seen *seen,
                         const wire_value *result);
