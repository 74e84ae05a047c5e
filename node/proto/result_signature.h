/* What a lender signs: that this task, having observed this, came to this result. */
#pragma once

#include "crypto/identity.h"
#include "toolchain/action/task.h"

struct signed_result {
    const struct task *task;
    uint64_t lease;
    struct span observations, result; /* as they are sent */
};

struct signature result_signature_make(const struct signed_result *claim,
                                       const struct identity *lender);
bool result_signature_is_valid(const struct signed_result *claim, const struct signature *signature,
                               const struct public_key *lender);
