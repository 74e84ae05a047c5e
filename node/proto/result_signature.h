/* What a lender signs: that this task, having observed this, came to this outcome. */
#pragma once

#include "crypto/identity.h"
#include "toolchain/action/task.h"

struct attestation {
    const struct task *task;
    uint64_t lease;
    struct span seen, outcome; /* as they travel */
};

struct signature attestation_sign(const struct attestation *attestation,
                                  const struct identity *lender);
bool attestation_is_signed(const struct attestation *attestation, const struct signature *signature,
                           const struct public_key *lender);
