/* The result of a speculative request, kept unapplied until the build asks for it. */
#pragma once

#include "node/origin/state.h"

struct speculative_result {
    /* It borrows from the members below. If it has blind writes, its outputs may come and go
     * meanwhile, and are not in `observed`. */
    struct candidate_result candidate;
    struct buf result;
    struct observations observed;
    char node[LIMIT_NAME];
    struct public_key signer;
    struct member lender;
    uint32_t file_cache_serial, trust_serial;
    size_t size; /* about how much memory it takes, with its request */
};

struct speculative_result *speculative_result_new(const struct request *request,
                                                  const struct candidate_result *candidate);
void speculative_result_free(struct speculative_result *held);
/* Fails unless it passes every check once more, as the result of the real request. */
int speculative_result_check(struct speculative_result *held, const struct request *real,
                             struct err *why);
