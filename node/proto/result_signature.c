#include "node/proto/result_signature.h"

#include "base/schema.h"
#include "crypto/hash.h"

#define PURPOSE "mesh result v1"

/* Only fields that every release knows, so that a task can gain others. */
RECORD(signed_command, (uint64_t, lease), (struct span, program), (struct span, cwd),
       (struct strings, argv), (struct strings, env));

static struct hash digest(const struct signed_result *claim)
{
    const struct task *task = claim->task;
    struct buf command = {0};
    struct wire_out out = wire_begin(&command);
    WIRE_PUT(&out, signed_command, .lease = claim->lease, .program = span_of_text(task->program),
             .cwd = span_of_text(task->cwd), .argv = task->argv, .env = task->env);

    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, buf_span(&command));
    hasher_add_field(&hasher, claim->observations);
    hasher_add_field(&hasher, claim->result);
    buf_free(&command);
    return hasher_finish(&hasher);
}

struct signature result_signature_make(const struct signed_result *claim,
                                       const struct identity *lender)
{
    struct hash hash = digest(claim);
    return identity_sign(lender, PURPOSE, span_of(&hash, sizeof hash));
}

bool result_signature_is_valid(const struct signed_result *claim, const struct signature *signature,
                               const struct public_key *lender)
{
    struct hash hash = digest(claim);
    return signature_is_valid(signature, lender, PURPOSE, span_of(&hash, sizeof hash));
}
