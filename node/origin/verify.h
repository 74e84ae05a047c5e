/* --verify: a sample of peers' results is not applied, but compared with a run at home. */
#pragma once

#include "node/origin/state.h"

/* A result that has passed every other check. */
struct candidate_result {
    const struct public_key *signer; /* zeros, or this node's, for one that was made here */
    const struct member *lender;     /* NULL if it came from a cache */
    const struct observations *observed;
    struct span result;
    uint32_t cpu_ms;
    struct arch_match_tag arch_tag;
    bool has_blind_writes; /* it read none of the files that it wrote */
};

bool verify_is_foreign(const struct origin *origin, const struct candidate_result *candidate);
/* Notes who made the result, and from what. False if no second run would start as the first did. */
bool verify_sample_take(struct verify_sample *sample, const struct request *request,
                        const struct candidate_result *candidate);
/* If a file was edited since the peer read it, a run here is of another task. */
bool verify_sample_inputs_hold(const struct verify_sample *sample, const struct origin *origin);

/* True if the result was drawn: the request is then on its way home, and not to be finished. */
bool verify_sample_draw(struct request *request, const struct candidate_result *candidate);
/* If it was drawn, adds to the wrapper's orders what it is to compare its run with. */
bool verify_sample_ask(struct request *request, struct wire_out *message);
/* Takes the wrapper's finding, and frees the request. */
void verify_on_comparison(struct request *request, const wire_value *message);
void verify_sample_free(struct verify_sample *sample);
