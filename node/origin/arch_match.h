/* Which lenders can take which tasks, where architectures differ. A job's kind is its program's
 * architecture or, for a compile that could be cross-compiled, a number that stands for its
 * compiler. */
#pragma once

#include "node/origin/state.h"
#include "node/proto/peer.h"

struct arch_match *arch_match_new(void);
void arch_match_free(struct arch_match *arch_match);

/* For a request that has just got its job. */
void arch_match_classify(struct request *request);
/* Works out the kinds that each lender is barred from. */
void arch_match_review(struct origin *origin);
/* Why no lender could take this request. */
struct reason arch_match_explain(const struct request *request);
/* The lender has gone. */
void arch_match_forget(const struct lender_conn *conn);

/* Appends a cross spec if the lender needs one for this task, and then sets the lease's note. */
void arch_match_write_spec(const struct lender_conn *conn, struct dispatch_lease *lease,
                           struct buf *out);
/* Learns from the result of a lease with a note whether the lender has a substitute for the
 * compiler.
 */
void arch_match_learn(const struct lender_conn *conn, const struct dispatch_lease *lease,
                      const struct peer_cross_result *cross, struct span reason);
/* As a native compiler would have needed it. So an emulating lender comes to count as slow. */
uint32_t arch_match_cpu_ms(const struct dispatch_lease *lease, uint32_t cpu_ms);
/* Fails if a result whose observations hold must be made locally all the same. */
int arch_match_validate(const struct request *request, struct arch_match_tag arch_tag,
                        const struct observations *observed, struct err *err);
/* Makes the cache entry of a cross compile rest on the origin's own compiler. */
void arch_match_add_accesses(const struct origin *origin, struct arch_match_tag arch_tag,
                             struct access_log *accesses);
