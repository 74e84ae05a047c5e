/* Which lenders can take which tasks, where architectures differ. A job's kind is its program's
 * architecture or, for a compile that could be mapped, a number that stands for its compiler. */
#pragma once

#include "node/origin/state.h"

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

/* Adds "mapping" to a task's message if the lender needs one. */
void arch_match_add_spec(const struct lender_conn *conn, struct dispatch_lease *lease,
                         struct wire_out *message);
/* Learns from a result. True if the lender turned the mapping down: the lease has then ended. */
bool arch_match_on_result(const struct lender_conn *conn, struct dispatch_lease *lease,
                          const wire_value *reply);
/* The processor time in a message, as a native compiler would have needed it. So an emulating
 * lender comes to count as slow. */
uint32_t arch_match_cpu_ms(const struct dispatch_lease *lease, const wire_value *message);
/* Fails if a result whose observations hold must be made at home all the same. */
int arch_match_validate(const struct request *request, struct arch_match_tag arch_tag,
                        const struct observations *observed, struct err *err);
/* Caches an accepted result, if it was mapped. */
void arch_match_store(const struct dispatch_lease *lease, const wire_value *reply,
                      const struct observations *observed, struct span result,
                      const struct public_key *signer);
