/* The origin's record of its last build. Each task is written out as it ends, so memory holds only
 * those in flight. Nothing here fails: what cannot be recorded is left out. */
#pragma once

#include "node/buildlog/format.h"
#include "node/origin/state.h"

struct buildlog *buildlog_open(struct origin *origin, const char *local_dir);
void buildlog_close(struct buildlog *buildlog);

/* Once the request is planned, while it still has the wrapper's whole environment. */
void buildlog_begin(struct request *request);
void buildlog_lent(const struct dispatch_lease *lease);
void buildlog_lease_ended(const struct dispatch_lease *lease, enum attempt_result ending);
/* The same, with the lender's result. */
void buildlog_result(const struct dispatch_lease *lease, const wire_value *result,
                     bool is_accepted);
void buildlog_run_locally(struct request *request);
void buildlog_answered(struct request *request, const char *node, enum history_kind where);
void buildlog_held(struct request *request);
void buildlog_adopted(struct request *request);
/* In place of buildlog_end, for a request that is no task of the build. */
void buildlog_forget(struct request *request);
/* The request is about to be freed. A command that still runs at home is followed to its end. */
void buildlog_end(struct request *request);

/* The task is to run: works out why the cache did not have it. */
void buildlog_missed(struct request *request);
void buildlog_passed_over(struct request *request, const char *why);
/* It ran at home, and its result is not cached. */
void buildlog_uncached(struct request *request, const char *why);
/* Its result is in the cache under `unlock`, and was made from what is in `seen`. */
void buildlog_inputs(const struct request *request, const struct observations *observed,
                     const struct hash *inputs_digest);
void buildlog_lent_inputs(const struct request *request, const struct observations *observed,
                          const wire_value *result);
