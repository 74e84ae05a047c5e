/* Linked into mesh in place of two functions, this makes a lender that lies as $LIE says:
 * "bytes" changes its files, "nothing" leaves them out, "blind" claims to have observed nothing,
 * and "signature" signs another outcome than it sends. */
#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "node/proto/result_signature.h"
#include "node/lender/lease.h"
#include "toolchain/inputs/observations.h"
#include "toolchain/action/result.h"

void honest_finish(struct hold *hold, const wire_value *result) __asm__("__real_hold_finish");
void lying_finish(struct hold *hold, const wire_value *result) __asm__("__wrap_hold_finish");
struct signature honest_sign(const struct attestation *attestation,
                             const struct identity *lender) __asm__("__real_attestation_sign");
struct signature lying_sign(const struct attestation *attestation,
                            const struct identity *lender) __asm__("__wrap_attestation_sign");

static bool tells(const char *lie)
{
    const char *chosen = getenv("LIE");
    return chosen && !strcmp(chosen, lie);
}

static void replace(const wire_value *result, const char *key, const struct buf *bytes)
{
    wire_value *field = (wire_value *)wire_get(result, key);
    field->via.bin = (msgpack_object_bin){(uint32_t)bytes->size, (const char *)bytes->data};
}

static void forge(const wire_value *result, struct buf *forged)
{
    struct wire_doc doc;
    struct outcome outcome;
    struct buf content = {0};
    if (wire_parse(&doc, wire_bytes(result, "outcome"), NULL) ||
        outcome_read(&outcome, &doc.root, NULL))
        abort();
    compress_block(span_of_text("forged"), COMPRESS_FAST, &content);
    for (size_t i = 0; i < outcome.changes.count; i++)
        outcome.changes.items[i].content = buf_span(&content);
    struct wire_out out = wire_begin(forged);
    outcome_write(tells("nothing") ? &(struct outcome){0} : &outcome, &out);
    replace(result, "outcome", forged);
    buf_free(&content);
    outcome_free(&outcome);
    wire_doc_free(&doc);
}

void lying_finish(struct hold *hold, const wire_value *result)
{
    struct buf forged = {0};
    if (tells("bytes") || tells("nothing"))
        forge(result, &forged);
    if (tells("blind")) {
        seen_seal(&(struct seen){0}, &forged);
        replace(result, "seen", &forged);
    }
    honest_finish(hold, result);
    buf_free(&forged);
}

struct signature lying_sign(const struct attestation *attestation, const struct identity *lender)
{
    struct attestation signed_for = *attestation;
    if (tells("signature"))
        signed_for.outcome = span_of_text("another outcome");
    return honest_sign(&signed_for, lender);
}
