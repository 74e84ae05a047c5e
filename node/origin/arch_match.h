/* Which lenders can take which tasks, where architectures differ. A job's kind is its program's
 * architecture or, for a compile that could be mapped, a number that stands for its compiler. */
#pragma once

#include "node/origin/state.h"

struct abroad *abroad_new(void);
void abroad_free(struct abroad *abroad);

/* For a request that has just got its job. */
void abroad_classify(struct request *request);
/* Works out the kinds that each lender is barred from. */
void abroad_review(struct origin *origin);
/* Why no lender could take this request. */
struct reason abroad_explain(const struct request *request);
/* The lender has gone. */
void abroad_forget(const struct loan *loan);

/* Adds "mapping" to a task's message if the lender needs one. */
void abroad_brief(const struct loan *loan, struct lease *lease, struct wire_out *message);
/* Learns from a result. True if the lender turned the mapping down: the lease has then ended. */
bool abroad_hear(const struct loan *loan, struct lease *lease, const wire_value *result);
/* The processor time in a message, as a native compiler would have needed it. So an emulating
 * lender comes to count as slow. */
uint32_t abroad_cpu_ms(const struct lease *lease, const wire_value *message);
/* Fails if a result whose observations hold must be made at home all the same. */
int abroad_audit(const struct request *request, struct provenance provenance,
                 const struct seen *seen, struct err *err);
/* Caches an accepted result, if it was mapped. */
void abroad_keep(const struct lease *lease, const wire_value *result, const struct seen *seen,
                 struct span outcome, const struct public_key *signer);
