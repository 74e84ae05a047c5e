/* The result of a speculative request, kept unapplied until the build asks for it. */
#pragma once

#include "node/origin/delivery.h"
#include "node/origin/verify.h"

struct held {
    struct buf outcome;
    struct seen seen;
    bool ignores_outputs; /* those may come and go meanwhile, and are not in `seen` */
    uint32_t catalog_serial;
    size_t size; /* about how much memory it takes, with its request */

    enum entry_kind where;
    char node[LIMIT_NAME];
    struct public_key signer;
    uint32_t trust_serial;
    bool has_lender;
    struct member lender;
    uint32_t cpu_ms;
    struct provenance provenance;
};

/* The result has just passed every check. */
struct held *held_new(const struct request *request, const struct candidate *result,
                      const struct delivery *delivery);
void held_free(struct held *held);
/* Whether it passes every check once more, as the result of the real request. */
bool held_suits(struct held *held, const struct request *real, struct err *why);
/* Answers the request, which has taken over the real one's wrapper. Frees `held`. */
void held_deliver(struct held *held, struct request *request);
