/* The result of a speculative request, kept unapplied until the build asks for it. */
#pragma once

#include "node/origin/delivery.h"
#include "node/origin/verify.h"

struct speculative_result {
    struct buf result;
    struct observations observed;
    bool ignores_outputs; /* those may come and go meanwhile, and are not in `seen` */
    uint32_t file_cache_serial;
    size_t size; /* about how much memory it takes, with its request */

    enum history_kind where;
    char node[LIMIT_NAME];
    struct public_key signer;
    uint32_t trust_serial;
    bool has_lender;
    struct member lender;
    uint32_t cpu_ms;
    struct arch_match_tag arch_tag;
};

/* The result has just passed every check. */
struct speculative_result *speculative_result_new(const struct request *request,
                                                  const struct candidate_result *candidate,
                                                  const struct delivery *delivery);
void speculative_result_free(struct speculative_result *held);
/* Whether it passes every check once more, as the result of the real request. */
bool speculative_result_suits(struct speculative_result *held, const struct request *real,
                              struct err *why);
/* Answers the request, which has taken over the real one's wrapper. Frees `held`. */
void speculative_result_deliver(struct speculative_result *held, struct request *request);
