/* --verify: a sample of peers' results is not applied, but compared with a run at home. */
#pragma once

#include "node/origin/state.h"

/* A result that has passed every other check. */
struct candidate {
    const struct public_key *signer; /* zeros, or this node's, for one that was made here */
    const struct member *lender;     /* NULL if it came from a cache */
    const struct seen *seen;
    struct span outcome;
    uint32_t cpu_ms;
    struct provenance provenance;
    bool has_blind_writes; /* it read none of the files that it wrote */
};

bool sample_is_foreign(const struct origin *origin, const struct candidate *result);
/* Whether the command may be run again, and should then give the same files. */
bool sample_is_repeatable(const struct request *request);
/* Notes who made the result, and from what. False if no second run would start as the first did. */
bool sample_take(struct sample *sample, const struct request *request,
                 const struct candidate *result);
/* If a file was edited since the peer read it, a run here is of another task. */
bool sample_inputs_hold(const struct sample *sample, const struct origin *origin);

/* True if the result was drawn: the request is then on its way home, and not to be finished. */
bool sample_draw(struct request *request, const struct candidate *result);
/* If it was drawn, adds to the wrapper's orders what it is to compare its run with. */
bool sample_ask(struct request *request, struct wire_out *message);
/* Takes the wrapper's finding, and frees the request. */
void sample_hear(struct request *request, const wire_value *message);
void sample_free(struct sample *sample);
