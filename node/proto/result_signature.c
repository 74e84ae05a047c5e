#include "node/proto/result_signature.h"

#include "crypto/hash.h"

#define PURPOSE "mesh result v1"

/* Only fields that every release knows, so that a task can gain others. */
static struct hash digest(const struct signed_result *signed_result)
{
    const struct task *task = signed_result->task;
    struct buf command = {0};
    struct wire_out out = wire_begin(&command);
    wire_put_uint(&out, "lease", signed_result->lease);
    wire_put_text(&out, "program", task->program);
    wire_put_text(&out, "cwd", task->cwd);
    wire_put_strings(&out, "argv", &task->argv);
    wire_put_strings(&out, "env", &task->env);

    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, buf_span(&command));
    hasher_add_field(&hasher, signed_result->seen);
    hasher_add_field(&hasher, signed_result->result);
    buf_free(&command);
    return hasher_finish(&hasher);
}

struct signature attestation_sign(const struct signed_result *signed_result,
                                  const struct identity *lender)
{
    struct hash hash = digest(signed_result);
    return identity_sign(lender, PURPOSE, span_of(&hash, sizeof hash));
}

bool result_signature_is_valid(const struct signed_result *signed_result,
                               const struct signature *signature, const struct public_key *lender)
{
    struct hash hash = digest(signed_result);
    return signature_is_valid(signature, lender, PURPOSE, span_of(&hash, sizeof hash));
}
